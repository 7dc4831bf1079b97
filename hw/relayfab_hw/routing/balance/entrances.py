"""The terms for entering each node, which every pricer reads."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import delayed, read, table
from relayfab_hw.routing.parts.sizes import DIRECT_BITS, GAIN_BITS, TOLL_BITS, Sizes
from relayfab_hw.routing.parts.steps import staged
from relayfab_hw.routing.parts.tables import loaded
from relayfab_hw.routing.ports import TABLE_WRITE
from relayfab_hw.unit import Unit
from relayfab_model.spec.tree_builder import STRIDE_BITS, Table


class Entrances(Unit):
    """`terms` follow `entered` by a cycle. A `gain` starts a node's batch, with no allowances.

    Each link `crossed` adds to its head's allowances; no pricer may be reading then.
    """

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        super().__init__(
            {
                "table": In(TABLE_WRITE),
                "settings": In(sizes.settings),
                "gain": In(sizes.by_node(GAIN_BITS)),
                "toll": In(sizes.by_node(TOLL_BITS)),
                "crossed": In(sizes.branch),
                "entered": In(sizes.node).array(sizes.most.pricers),
                "terms": Out(sizes.terms).array(sizes.most.pricers),
            }
        )

    def build(self, m: Module) -> None:
        sizes, nodes, crossed = self._sizes, self._sizes.most.nodes, self.crossed
        layout = data.StructLayout({"halves": sizes.tokens + DIRECT_BITS, "relayed": sizes.used})
        grown = Signal(layout)
        growing = delayed(m, "growing", crossed.valid, 1)
        allowances = table(
            m,
            "allowances",
            depth=nodes,
            write=self.gain.valid | growing,
            address=Mux(growing, staged(m, "head", crossed.head), self.gain.node),
            value=Mux(growing, grown, 0),
        )
        gains, tolls = (
            table(m, name, depth=nodes, write=each.valid, address=each.node, value=each.value)
            for name, each in (("gains", self.gain), ("tolls", self.toll))
        )
        rows = []
        for node, terms in zip(self.entered, self.terms, strict=True):
            row = read(m, allowances, Mux(crossed.valid, crossed.head, node), when=1)
            rows.append(data.View(layout, row))
            rates = (read(m, each, node, when=1) for each in (gains, tolls))
            m.d.comb += [
                terms.direct.eq(rows[-1].halves >> 1),
                terms.relayed.eq(rows[-1].relayed),
                Cat(terms.gain, terms.toll).eq(Cat(rates)),
            ]

        even, direct = (
            read(m, loaded(m, self.table, which, depth=nodes, bits=bits), crossed.head, when=1)
            for which, bits in ((Table.EVEN, STRIDE_BITS), (Table.DIRECT, DIRECT_BITS))
        )
        is_relayed = staged(m, "is_relayed", crossed.tail != self.settings.position)
        m.d.comb += [
            grown.halves.eq(rows[0].halves + direct),
            grown.relayed.eq(rows[0].relayed + Mux(is_relayed, even, 0)),
        ]
