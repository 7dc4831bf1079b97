"""Turns what a host knows of its tokens into packets for its relay."""

from amaranth import Module
from amaranth.lib import wiring

from relayfab_hw.routing.planner import Planner
from relayfab_hw.routing.ports import planning_members, striping_members
from relayfab_hw.routing.striper import Striper
from relayfab_hw.unit import Unit, expose
from relayfab_model.errors import InputError, Key
from relayfab_model.spec.parameters import RelayParameters
from relayfab_model.spec.tree_builder import BuilderParameters


class Packer(Unit):
    """`token` has a batch's descriptor, then its tokens, then a beat to collect each one's sum.

    Trees are built ahead of sending, and kept for the COLLECTs.
    """

    def __init__(self, builder: BuilderParameters, relay: RelayParameters) -> None:
        for name in ("degree", "depth_limit", "tree_nodes", "max_pairs"):
            if (own := getattr(builder, name)) != (other := getattr(relay, name)):
                raise InputError("the builder's ", Key(name), f" is {own}, and the relay's {other}")
        self._builder, self._relay = builder, relay
        super().__init__(planning_members(relay) | striping_members(relay))

    def build(self, m: Module) -> None:
        planner = m.submodules.planner = Planner(self._builder, self._relay)
        striper = m.submodules.striper = Striper(self._relay)
        expose(m, self, planner, list(planning_members(self._relay)))
        expose(m, self, striper, list(striping_members(self._relay)))
        wiring.connect(m, planner.planned, striper.planned)
