"""One link into each node and one out of it, with their levels."""

from amaranth import Cat, Const, Mux, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import named, select
from relayfab_hw.relay.parts.header import get
from relayfab_hw.routing.parts.sizes import LEVEL_BITS, Sizes
from relayfab_hw.routing.parts.stepping import SteppedUnit, Stepper
from relayfab_hw.routing.parts.tables import loaded_column
from relayfab_hw.routing.ports import TABLE_WRITE
from relayfab_model.spec import prices
from relayfab_model.spec import tree_builder as spec
from relayfab_model.spec.tree_builder import Table

_FRACTION_BITS = (len(prices.MANTISSAS) - 1).bit_length()
_UNIT_BITS = prices.MANTISSAS[0].bit_length() - 1
_LINK_COST_BITS = prices.cost(prices.MAX_LEVEL).bit_length()


def arrival_layout(sizes: Sizes) -> data.StructLayout:
    place = {"tail": sizes.node, "port": sizes.port}
    return data.StructLayout({**place, "level": LEVEL_BITS, "use_shift": spec.LINK_USE_SHIFT.bits})


def change_layout(sizes: Sizes) -> data.StructLayout:
    return data.StructLayout({"tail": sizes.node, "head": sizes.node, "level": LEVEL_BITS})


class Bank(SteppedUnit):
    """A cycle after `address`, `link` is that node's link out, or with `inward` its link in.

    A cost is kept twice, by the link's tail and by its head, and `write` changes both. It is
    worked out from the level on the way in, since the way out is the builder's longest path.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(
            sizes,
            {
                "table": In(TABLE_WRITE),
                "number": In(sizes.port),
                "address": In(sizes.node),
                "inward": In(1),
                "link": Out(sizes.link),
                "arrival": Out(arrival_layout(sizes)),
                "write": In(1),
                "change": In(change_layout(sizes)),
            },
        )

    def build_step(self, m: Stepper) -> None:
        level = m.cut("level", self.change.level)
        fraction = level[prices.OCTAVE_BITS - _FRACTION_BITS : prices.OCTAVE_BITS]
        mantissa = named(m, "mantissa", select(fraction, [Const(n) for n in prices.MANTISSAS]))
        shifted = mantissa << level[prices.OCTAVE_BITS :]
        cost = m.cut("cost", shifted[_UNIT_BITS:][:_LINK_COST_BITS])
        out, out_cost = self._side(m, Table.OUTWARD, self.change.tail, cost)
        into, in_price = self._side(m, Table.INWARD, self.change.head, Cat(cost, level))
        in_cost, in_level = in_price[:_LINK_COST_BITS], in_price[_LINK_COST_BITS:]
        word = named(m, "word", Mux(self.inward, into, out))
        m.d.comb += [
            self.link.up.eq(get(word, spec.LINK_UP)),
            self.link.end.eq(get(word, spec.LINK_END)),
            self.link.port.eq(get(word, spec.LINK_PORT)),
            self.link.cost.eq(Mux(self.inward, in_cost, out_cost)),
            self.arrival.tail.eq(get(into, spec.LINK_END)),
            self.arrival.port.eq(get(into, spec.LINK_PORT)),
            self.arrival.use_shift.eq(get(into, spec.LINK_USE_SHIFT)),
            self.arrival.level.eq(in_level),
        ]

    def _side(self, m: Stepper, which: Table, changed: Value, price: Value) -> list[Value]:
        """[the link's word in the table, its price]"""
        nodes, bits = self._sizes.most.nodes, sum(spec.LINK_USE_SHIFT)
        words = loaded_column(m.always, self.table, which, self.number, depth=nodes, bits=bits)
        name = f"{which.name.lower()}_prices"
        priced = m.table(name, depth=nodes, write=self.write, address=changed, value=price)
        return [m.read(each, self.address) for each in (words, priced)]
