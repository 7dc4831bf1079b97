"""A relay that only forwards along paths: the baseline for what trees cost in area."""

from amaranth import Cat, Module, Mux, Value

from relayfab_hw.logic import lowest_alone, named
from relayfab_hw.relay.dispatch.multicast import Multicast
from relayfab_hw.relay.parts.header import fixed_fields, get
from relayfab_hw.relay.parts.splitter import Splitter
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import SPLITTER_STAGES


class PathSplitter(Splitter):
    """It checks its own entry, which must name one target, and passes on the rest."""

    def build(self, m: Module) -> None:
        shape, header = self._shape, self.header
        root, count = self._entries(m)[0], get(header, wire.ENTRIES)
        local = root[shape.degree]
        whole = (
            root.any()
            & (root == lowest_alone(m, "target", root))
            & Mux(local, count == 1, (count > 1) & (count <= shape.tree_nodes))
        )
        self._judge(m, root, self._after(m, "whole", whole, SPLITTER_STAGES - 1))
        kept = named(m, "kept", (count - 1)[: len(count)])
        rest = header[wire.FIXED_BITS + shape.entry_bits :]
        outgoing = Cat(
            fixed_fields(
                header, entries=kept, cell=self.far_cell, depth=get(header, wire.DEPTH) + ~local
            ),
            (
                Mux(n < kept, rest.word_select(n, shape.entry_bits), 0)
                for n in range(shape.tree_nodes - 1)
            ),
        )
        m.d.comb += self.outgoing.eq(self._after(m, "cut_out", outgoing, SPLITTER_STAGES))


class Unicast(Multicast):
    """Where every tree is a path, it is the multicast unit cycle for cycle."""

    splitter_kind = PathSplitter

    def _count_copies(
        self, m: Module, targets: Value, admitted: Value, finishing: Value, *_: Value
    ) -> Value:
        return finishing
