"""Elaborates a unit with some of its parts replaced, or rewired at their ports."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from amaranth import Module

from relayfab_hw.unit import ModuleLibrary, Unit, expose

StandIn = Callable[[Module, Any], None]
"""Drives the outputs of the part that it is given."""


@dataclass(frozen=True)
class Fault:
    """Planted in every unit of a kind. `rewire` gets the unit as its neighbours see it and the
    sound one inside, joined port to port, and returns assignments that override some of those.
    """

    breaks: str
    """The property whose claims must then fail."""
    description: str
    kind: type[Unit]
    rewire: Callable[[Any, Any], Any]


def _with_new_ports(unit: Unit) -> Unit:
    twin = object.__new__(type(unit))
    twin.__dict__.update(vars(unit), **unit.signature.members.create(path=("sound",)))
    return twin


class Workbench(ModuleLibrary):
    """As the platform, it is asked for each unit's circuit. So the RTL needs no hooks."""

    def __init__(self, stand_ins: Mapping[type[Unit], StandIn], fault: Fault | None) -> None:
        super().__init__("harness")
        self._stand_ins, self._fault = stand_ins, fault

    def instance(self, unit: Unit) -> Module:
        assert unit.own_reset is None, "a harness has no reset"
        m = Module()
        if self._fault and isinstance(unit, self._fault.kind):
            outer, unit = unit, _with_new_ports(unit)
            expose(m, outer, unit, list(unit.signature.members))
            m.d.comb += self._fault.rewire(outer, unit)
        if stand_in := self._stand_ins.get(type(unit)):
            stand_in(m, unit)
        else:
            unit.build(m)
        return m
