"""A relay that only forwards along paths: the baseline for what trees cost in area."""

from amaranth import Cat, Const, Module, Mux, Value

from relayfab_hw.logic import delayed, index_bits, lowest_alone, named
from relayfab_hw.relay.dispatch.copy_counter import CopyCounter
from relayfab_hw.relay.dispatch.multicast import Multicast
from relayfab_hw.relay.parts.checker import Checker
from relayfab_hw.relay.parts.header import get
from relayfab_hw.relay.parts.splitter import Splitter
from relayfab_model.spec import wire


class PathChecker(Checker):
    """It checks its own entry, which must name one target."""

    def _walk(self, m: Module) -> Value:
        shape, count = self._shape, get(self.counting.header, wire.ENTRIES)
        root = named(m, "root", self._entry(0))
        whole = (
            root.any()
            & (root == lowest_alone(m, "target", root))
            & Mux(root[shape.degree], count == 1, (count > 1) & (count <= shape.tree_nodes))
        )
        return delayed(m, "whole", whole, 4, reset=False)


class PathSplitter(Splitter):
    """It passes on all entries but its own."""

    def _subtree(self, m: Module, packet: Value, selecting: Value, header: Value) -> Value:
        return Cat(Const(0, index_bits(self._shape.tree_nodes)), get(header, wire.ENTRIES) - 1)


class OneCopy(CopyCounter):
    def _is_last(self, m: Module, *_: Value) -> Value:
        return Const(1)


class Unicast(Multicast):
    """Where every tree is a path, it is the multicast unit cycle for cycle."""

    checker_kind, splitter_kind, counter_kind = PathChecker, PathSplitter, OneCopy
