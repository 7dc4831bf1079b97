"""Reads a batch's ids and gates, and gives them to the planner."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.dma.layouts import commands, dispatch_layout
from relayfab_hw.dma.queue import carry, give, items, queue
from relayfab_hw.logic import index_bits, named
from relayfab_hw.routing.ports import beat_stream
from relayfab_hw.unit import Unit
from relayfab_model.spec import dma, wire
from relayfab_model.spec.dma import DmaShape
from relayfab_model.spec.tree_builder import EMPTY_SLOT, Beat

_UNKNOWN_EXPERT = EMPTY_SLOT - 1


class Fetcher(Unit):
    """An id of -1 is an empty slot. Any other that 16 bits cannot hold is an unknown expert.

    `fed` is high from the batch's last beat until the next `start`.
    """

    def __init__(self, shape: DmaShape) -> None:
        self._shape = shape
        super().__init__(
            {
                "start": In(1),
                "dispatch": In(dispatch_layout(shape)),
                "read": Out(commands(shape.word_address_bits)),
                "word": In(items(data=dma.WORD_BITS)),
                "token": Out(beat_stream(shape.relay.max_pairs)),
                "fed": Out(1),
            }
        )

    def build(self, m: Module) -> None:
        shape, dispatch, slots = self._shape, self.dispatch, self._shape.relay.max_pairs
        unasked, unfed = (Signal(shape.token_bits, name=name) for name in ("unasked", "unfed"))
        ahead, asks, feeds = Signal(range(shape.rows_ahead + 1)), Signal(), Signal()
        address, other = (Signal(shape.word_address_bits, name=name) for name in ("at", "other_at"))
        is_gates = Signal()
        carry(m, self.read, address=address, beats=dispatch.top_k, mark=1)
        with m.If(unasked.any() & (is_gates | (ahead != shape.rows_ahead)) & self.read.ready):
            give(m, self.read)
            m.d.comb += asks.eq(~is_gates)
            m.d.sync += [address.eq(other), other.eq(address + dispatch.top_k)]
            m.d.sync += [is_gates.eq(~is_gates), unasked.eq(unasked - is_gates)]
        m.d.sync += ahead.eq(ahead + asks - feeds)

        word, slot = (
            queue(m, "words", self.word, 2 * slots * shape.rows_ahead),
            Signal(index_bits(slots)),
        )
        ids = [Signal(wire.PAIR_EXPERT.bits, name=f"id_{n}") for n in range(slots)]
        gates = [Signal(wire.PAIR_GATE.bits, name=f"gate_{n}") for n in range(slots)]
        value = word.p.data
        is_wide = named(m, "is_wide", value[16:].any() | value[:16].all())
        expert = named(m, "expert", Mux(is_wide & ~value.all(), _UNKNOWN_EXPERT, value[:16]))
        carry(m, self.token, kind=Beat.DISPATCH, data=Cat(zip(ids, gates, strict=True)))

        def gather(registers: list[Signal], value: Signal, then: str) -> None:
            m.d.comb += word.ready.eq(1)
            m.d.sync += slot.eq(slot + 1)
            for place, register in enumerate(registers):
                with m.If(slot == place):
                    m.d.sync += register.eq(value)
            with m.If(slot + 1 == dispatch.top_k):
                m.d.sync += slot.eq(0)
                m.next = then

        with m.FSM():
            with m.State("IDLE"), m.If(self.start):
                m.d.sync += [count.eq(dispatch.plan) for count in (unasked, unfed)]
                m.d.sync += [address.eq(dispatch.ids), other.eq(dispatch.gates), self.fed.eq(0)]
                m.d.sync += [each.eq(EMPTY_SLOT) for each in ids]
                m.next = "DESCRIBE"
            with m.State("DESCRIBE"):
                give(m, self.token, kind=Beat.BATCH, data=dispatch.plan)
                with m.If(self.token.ready):
                    m.next = "NEXT"
            with m.State("NEXT"):
                m.next = "IDS"
                with m.If(unfed == 0):
                    m.d.sync += self.fed.eq(1)
                    m.next = "IDLE"
            with m.State("IDS"), m.If(word.valid):
                gather(ids, expert, "GATES")
            with m.State("GATES"), m.If(word.valid):
                gather(gates, value, "OFFER")
            with m.State("OFFER"):
                give(m, self.token)
                with m.If(self.token.ready):
                    m.d.comb += feeds.eq(1)
                    m.d.sync += unfed.eq(unfed - 1)
                    m.next = "NEXT"
