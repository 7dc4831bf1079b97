"""Writes each local expert's list of rows."""

from amaranth import Cat, Module, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.dma.layouts import EXPERT_BITS, asks, dispatch_layout, word_writes
from relayfab_hw.dma.queue import give
from relayfab_hw.logic import lowest_alone, named, one_hot_mux, read, table
from relayfab_hw.unit import Unit
from relayfab_model.spec.dma import DmaShape


class RowLists(Unit):
    """A lane that asks gets its row's `index` in the cycle in which it is `answered`.

    Once `closing`, each list gets its length as its first word. `closed` pulses when all that was
    written is `done`.
    """

    def __init__(self, shape: DmaShape) -> None:
        self._shape = shape
        super().__init__(
            {
                **{name: In(1) for name in ("start", "closing", "done")},
                "dispatch": In(dispatch_layout(shape)),
                "experts": In(EXPERT_BITS),
                "ask": In(asks(shape)).array(shape.relay.lanes),
                "answered": Out(shape.relay.lanes),
                "index": Out(shape.index_bits),
                "write": Out(word_writes(shape)),
                **{name: Out(1) for name in ("listed", "listed_row", "closed", "full")},
            }
        )

    def build(self, m: Module) -> None:
        shape, dispatch = self._shape, self.dispatch
        ask, lane = Signal(self.ask[0].payload.shape()), Signal.like(self.answered)
        chosen = lowest_alone(m, "chosen", Cat(each.valid for each in self.ask))
        writes, reads, length = Signal(), Signal(), Signal(shape.index_bits + 1)
        depth = shape.dma.local_experts
        lengths = table(m, "lengths", depth=depth, write=writes, address=ask.expert, value=length)
        stored = read(m, lengths, ask.expert, when=reads)
        start, before = Signal(shape.word_address_bits), Signal.like(length)
        offset = Signal(EXPERT_BITS + len(length))
        is_full = Signal()
        is_closing, unanswered = Signal(), Signal(range(shape.control_writes + 8))
        is_past = named(m, "is_past", ask.expert == self.experts)
        m.d.sync += [
            each.eq(0) for each in (self.answered, self.listed, self.listed_row, self.closed)
        ]
        m.d.sync += unanswered.eq(unanswered + self.write.valid - self.done)
        with m.FSM():
            with m.State("IDLE"), m.If(self.start):
                m.d.sync += [ask.expert.eq(0), length.eq(0), is_closing.eq(0)]
                m.next = "CLEAR"
            with m.State("CLEAR"):
                m.d.comb += writes.eq(~is_past)
                m.d.sync += ask.expert.eq(ask.expert + 1)
                with m.If(is_past):
                    m.next = "SERVE"
            with m.State("SERVE"):
                m.d.comb += [each.ready.eq(bit) for each, bit in zip(self.ask, chosen, strict=True)]
                payloads = [each.p.as_value() for each in self.ask]
                m.d.sync += [ask.eq(one_hot_mux(chosen, payloads)), lane.eq(chosen)]
                with m.If(chosen.any()):
                    m.next = "READ"
                with m.Elif(self.closing):
                    m.d.sync += is_closing.eq(1)
                    m.next = "READ"
            with m.State("READ"):
                m.d.comb += reads.eq(~is_past)
                m.d.sync += offset.eq(ask.expert * dispatch.list_words)
                m.next = "ADD"
                with m.If(is_past):
                    m.next = "DRAIN"
            with m.State("ADD"):
                m.d.sync += [
                    start.eq(dispatch.lists + offset),
                    before.eq(stored),
                    length.eq(stored + 1),
                    is_full.eq((stored + 1)[: len(length)] == dispatch.list_words),
                ]
                m.next = "WRITE"
            with m.State("WRITE"):
                with m.If(~self.write.ready):
                    pass
                with m.Elif(is_closing):
                    give(m, self.write, address=start, word=before)
                    m.d.sync += ask.expert.eq(ask.expert + 1)
                    m.next = "READ"
                with m.Elif(is_full):
                    m.d.sync += self.full.eq(1)
                with m.Else():
                    give(m, self.write, address=start + length, word=ask.row)
                    m.d.comb += writes.eq(1)
                    m.d.sync += [self.answered.eq(lane), self.index.eq(before)]
                    m.d.sync += [self.listed.eq(1), self.listed_row.eq(ask.first)]
                    m.next = "SERVE"
            with m.State("DRAIN"), m.If(unanswered == 0):
                m.d.sync += self.closed.eq(1)
                m.next = "IDLE"
