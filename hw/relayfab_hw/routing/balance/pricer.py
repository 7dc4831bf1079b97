"""Prices links for one token, a link a cycle, and keeps the count of trees on each."""

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import any_of, delayed, index_bits, named, read, select, table
from relayfab_hw.relay.parts.header import get
from relayfab_hw.routing.parts.sizes import APPROACH_GAIN_BITS, Sizes
from relayfab_hw.routing.parts.steps import at_most, beyond, staged
from relayfab_hw.routing.parts.tables import index_of, loaded
from relayfab_hw.routing.ports import TABLE_WRITE
from relayfab_hw.unit import Unit
from relayfab_model.spec import tree_builder as spec
from relayfab_model.spec import tree_rule as rule
from relayfab_model.spec.tree_builder import Table

HASH_BITS = 32
_STAGES = 6


class Pricer(Unit):
    """It has these `ports` of every node. `salt` is the hash's terms for the source and the token.

    `busy` from the cycle after `start` until the last `quote`. No link may be `crossed` then.
    """

    def __init__(self, sizes: Sizes, ports: Sequence[int]) -> None:
        self._sizes, self._ports = sizes, ports
        super().__init__(
            {
                "table": In(TABLE_WRITE),
                "settings": In(sizes.settings),
                "start": In(1),
                "busy": Out(1),
                "is_first_token": In(1),
                "salt": In(HASH_BITS),
                "needed": In(sizes.most.nodes),
                "approach_gain": In(APPROACH_GAIN_BITS),
                "approach_allowance": In(sizes.peak),
                "entered": Out(sizes.node),
                "terms": In(sizes.terms),
                "quote": Out(sizes.quote),
                "crossed": In(sizes.branch),
            }
        )

    def build(self, m: Module) -> None:
        sizes, quote = self._sizes, self.quote
        sweeping = Signal()
        tail = Signal(sizes.node)
        column = Signal(index_bits(len(self._ports)))
        with m.If(self.start):
            m.d.sync += [sweeping.eq(1), tail.eq(0), column.eq(0)]
        with m.Elif(sweeping & (column == len(self._ports) - 1)):
            m.d.sync += [sweeping.eq(tail + 1 < self.settings.nodes), tail.eq(tail + 1)]
            m.d.sync += column.eq(0)
        with m.Elif(sweeping):
            m.d.sync += column.eq(column + 1)
        valid = [sweeping]
        for stage in range(_STAGES):
            valid.append(delayed(m, f"valid_{stage}", valid[-1], 1))

        # Each name's number is the stage at which it stands.
        row = Cat(column, tail)
        link_1 = read(m, self._by_link(m, Table.LINK, spec.LINK_UP.offset + 1), row, when=sweeping)
        weight_1 = read(m, self._by_link(m, Table.WEIGHT, spec.DATA_BITS), row, when=sweeping)
        distances = loaded(
            m, self.table, Table.HOPS, depth=sizes.most.nodes, bits=spec.FAR.bit_length()
        )
        hops_2 = staged(m, "hops_2", read(m, distances, tail, when=sweeping))
        used_2, approached_2 = self._counts(m, row, sweeping)
        m.d.comb += self.entered.eq(get(link_1, spec.LINK_HEAD))

        even_2 = Mux(hops_2 == 0, self.terms.direct, self.terms.relayed)
        spread_3 = staged(m, "spread_3", beyond(used_2, even_2))
        spread_4 = staged(m, "spread_4", spread_3 * staged(m, "gain_3", self.terms.gain))
        is_needed_2 = staged(m, "is_needed_2", self.needed.bit_select(self.entered, 1))
        toll_4 = delayed(m, "toll", Mux(is_needed_2, 0, self.terms.toll), 2)
        surcharge_5 = staged(m, "surcharge_5", _surcharge(spread_4) + toll_4)
        price_6 = staged(m, "price_6", self._jittered(m, weight_1) + surcharge_5)

        near = staged(m, "near_allowance", self.approach_allowance * rule.NEIGHBOUR_ALLOWANCE)
        allowed_2 = Mux(hops_2 == 1, near, self.approach_allowance)
        approach_3 = staged(m, "approach_3", Mux(hops_2 == 0, 0, beyond(approached_2, allowed_2)))
        approach_4 = staged(m, "approach_4", approach_3 * self.approach_gain)

        link_6 = delayed(m, "link", link_1, _STAGES - 1)
        port = select(column, [Const(each, sizes.port) for each in self._ports])
        m.d.comb += [
            self.busy.eq(any_of(valid)),
            quote.valid.eq(valid[-1]),
            Cat(quote.tail, quote.port).eq(delayed(m, "place", Cat(tail, port), _STAGES)),
            quote.link.up.eq(get(link_6, spec.LINK_UP)),
            quote.link.head.eq(get(link_6, spec.LINK_HEAD)),
            quote.link.rank.eq(get(link_6, spec.LINK_RANK)),
            quote.link.price.eq(at_most(price_6, rule.MAX_COST)),
            quote.link.approach.eq(delayed(m, "approach", _surcharge(approach_4), 2)),
        ]

    def _row(self, tail: Value, port: Value) -> tuple[Value, Value]:
        """A link's row in this pricer's memories, and whether it has one."""
        bits = index_bits(len(self._ports))
        matches = [port == each for each in self._ports]
        column = any_of(Mux(match, Const(at, bits), 0) for at, match in enumerate(matches))
        return Cat(column, tail), any_of(matches)

    @property
    def _rows(self) -> int:
        return self._sizes.most.nodes << index_bits(len(self._ports))

    def _by_link(self, m: Module, which: Table, bits: int) -> Value:
        index = index_of(self.table)
        row, is_own = self._row(index[spec.PORT_BITS :], index[: spec.PORT_BITS])
        return loaded(m, self.table, which, depth=self._rows, bits=bits, row=row, when=is_own)

    def _counts(self, m: Module, swept: Value, sweeping: Value) -> tuple[Value, Value]:
        """The copies on a link and those that approached by it, each with its slowness."""
        crossed_row, is_own = self._row(self.crossed.tail, self.crossed.port)
        row = named(m, "row", Mux(sweeping, swept, crossed_row))
        stride = read(m, self._by_link(m, Table.STRIDE, spec.STRIDE_BITS), row, when=1)
        adding = delayed(m, "adding", self.crossed.valid & is_own, 1)
        # The first token's sweep clears what the last batch left.
        clearing = delayed(m, "clearing", sweeping & self.is_first_token, 1)
        row_read, counts = staged(m, "row_read", row), []
        for name, counted in (
            ("used", Const(1)),
            ("approached", staged(m, "approaching", self.crossed.approaching)),
        ):
            grown = Signal(self._sizes.used + 1, name=f"{name}_grown")
            memory = table(
                m,
                name,
                depth=self._rows,
                write=clearing | adding & counted,
                address=row_read,
                value=Mux(clearing, 0, grown[:-1]),
            )
            m.d.comb += grown.eq(Mux(clearing, 0, read(m, memory, row, when=1)) + stride)
            counts.append(staged(m, f"{name}_2", (grown - rule.TOKEN)[: len(grown)]))
        return counts[0], counts[1]

    def _jittered(self, m: Module, word_1: Value) -> Value:
        """At stage 5. The hash's last step leaves its top byte alone, so it is left out."""
        mixed = self.salt + get(word_1, spec.WEIGHT_NUMBER) * rule.HASH_LINK
        mixed_2 = staged(m, "mixed_2", mixed[:HASH_BITS])
        mixed_3 = staged(m, "mixed_3", ((mixed_2 ^ mixed_2 >> 16) * rule.HASH_FIRST)[:HASH_BITS])
        mixed_4 = staged(m, "mixed_4", ((mixed_3 ^ mixed_3 >> 15) * rule.HASH_SECOND)[:HASH_BITS])
        weight_3 = delayed(m, "weight", get(word_1, spec.WEIGHT_VALUE), 2)
        scaled_4 = staged(m, "scaled_4", weight_3 * rule.JITTER)
        jitter_5 = staged(m, "jitter_5", (scaled_4 * mixed_4[24:])[16:])
        return delayed(m, "plain_weight", weight_3, 2) + jitter_5


def _surcharge(product: Value) -> Value:
    return at_most(product[rule.TOKEN_BITS :], rule.MAX_COST)
