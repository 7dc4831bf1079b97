"""Tells every node how many pairs it is to get, by one more sum in the relays' load summers."""

from itertools import pairwise

from amaranth import Cat, Const, Module, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.dma.homes import home_of
from relayfab_hw.dma.layouts import PLACE
from relayfab_hw.dma.queue import give
from relayfab_hw.logic import named, total
from relayfab_hw.routing.planner import sharing_members
from relayfab_hw.routing.ports import TABLE_WRITE
from relayfab_hw.unit import Unit
from relayfab_model.spec import wire
from relayfab_model.spec.dma import DmaShape
from relayfab_model.spec.rounds import LOAD_BITS


class Census(Unit):
    """It counts the pairs `chosen` for each node, and sums the counts once all are `planned_all`.

    Sending shifts zeros into the counts. So the fence, a sum of zeros, is the same sum again.
    """

    def __init__(self, shape: DmaShape) -> None:
        self._shape, shared = shape, sharing_members(shape.relay)
        super().__init__(
            {
                **{name: shared[name].flip() for name in ("chosen", "lent", "vector", "sum")},
                "table": In(TABLE_WRITE),
                "place": In(PLACE),
                **{name: In(1) for name in ("start", "planned_all", "fencing")},
                **{name: Out(1) for name in ("counted", "fenced")},
                "expected": Out(shape.pair_bits),
            }
        )

    def build(self, m: Module) -> None:
        shape, place, digit_bits = self._shape, self.place, self._shape.digit_bits
        count_bits = (shape.max_tokens * shape.relay.max_pairs).bit_length()
        counts = [Signal(count_bits, name=f"count_{n}") for n in range(shape.builder.nodes)]
        home, found = (
            home_of(m, shape, self.table, self.chosen.replica, when=self.chosen.valid),
            Signal(),
        )
        m.d.sync += found.eq(self.chosen.valid)
        for node, count in enumerate(counts):
            with m.If(found & (home.node == node)):
                m.d.sync += count.eq(count + 1)

        digits = range(wire.flits_for(count_bits, digit_bits))
        sent, heard = (Signal.like(place.nodes, name=name) for name in ("sent", "heard"))
        own_row, is_heard = Signal(len(digits) * LOAD_BITS), Signal()
        with m.If(self.lent & (sent != place.nodes)):
            parts = (counts[0][n * digit_bits :][:digit_bits] for n in digits)
            row = Cat(Cat(part, Const(0, LOAD_BITS - len(part))) for part in parts)
            give(m, self.vector, data=row, last=sent + 1 == place.nodes)
            with m.If(self.vector.ready):
                m.d.sync += [each.eq(later) for each, later in pairwise([*counts, Const(0)])]
                m.d.sync += sent.eq(sent + 1)
        with m.If(self.lent & self.sum.valid):
            m.d.sync += [heard.eq(heard + (heard != place.nodes)), is_heard.eq(self.sum.last)]
            with m.If(heard == place.position):
                m.d.sync += own_row.eq(self.sum.data)
        is_over = named(m, "is_over", is_heard & (sent == place.nodes))
        with m.If(is_over):
            m.d.sync += [sent.eq(0), heard.eq(0), is_heard.eq(0), self.lent.eq(0)]

        m.d.sync += self.fenced.eq(0)
        with m.FSM():
            with m.State("IDLE"), m.If(self.start):
                m.next = "COUNT"
            with m.State("COUNT"), m.If(self.planned_all):
                m.d.sync += self.lent.eq(1)
                m.next = "SUM"
            with m.State("SUM"), m.If(is_over):
                places = (
                    own_row.word_select(n, LOAD_BITS).shift_left(n * digit_bits) for n in digits
                )
                m.d.sync += [self.expected.eq(total(places)), self.counted.eq(1)]
                m.next = "WAIT"
            with m.State("WAIT"), m.If(self.fencing):
                m.d.sync += [self.lent.eq(1), self.counted.eq(0)]
                m.next = "FENCE"
            with m.State("FENCE"), m.If(is_over):
                m.d.sync += self.fenced.eq(1)
                m.next = "IDLE"
