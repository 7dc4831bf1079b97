"""The way in for packets that carry a tree, which dispatch and combine have alike."""

from amaranth import Module

from relayfab_hw.relay.parts.checker import Checker
from relayfab_hw.relay.parts.inlet import Inlets
from relayfab_hw.relay.parts.splitter import Splitter
from relayfab_hw.unit import Unit, join


def connect_intake(
    m: Module, owner: Unit, inlets: Inlets, checker: Checker, splitter: Splitter
) -> None:
    """The checker judges each header that the inlets fetch, and the splitter stores it."""
    m.submodules.inlets, m.submodules.checker, m.submodules.splitter = inlets, checker, splitter
    join(m, splitter, inlets, ["valid", "fetched"])
    join(m, splitter, checker, ["verdict", "subtrees"])
    m.d.comb += [
        checker.valid.eq(inlets.valid),
        checker.counting.eq(inlets.fetched),
        checker.epoch.eq(owner.epoch),
        checker.enable.eq(owner.port_enable),
    ]
