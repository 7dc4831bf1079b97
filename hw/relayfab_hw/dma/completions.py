"""Writes the ring of completions."""

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.dma.batches import EVENTS
from relayfab_hw.dma.layouts import word_writes
from relayfab_hw.dma.queue import give, inner_queue
from relayfab_hw.logic import index_bits
from relayfab_hw.unit import Unit
from relayfab_model.spec import dma
from relayfab_model.spec.dma import DmaShape


class Completions(Unit):
    """A word's `lap` is 1 on the first way round the ring, and then alternates."""

    def __init__(self, shape: DmaShape) -> None:
        super().__init__(
            {
                "ring": In(shape.word_address_bits),
                "event": In(EVENTS),
                "peak": In(dma.EVENT_PEAK.bits),
                "write": Out(word_writes(shape)),
                "done": In(1),
                "completed": Out(dma.COUNT_BITS),
            }
        )

    def build(self, m: Module) -> None:
        back, event = inner_queue(m, "events", 2, event=dma.EVENT.bits, tag=1, peak=len(self.peak))
        peak = Mux(self.event.p.event == dma.Event.RECEIVED, self.peak, 0)
        m.d.comb += [
            back.valid.eq(self.event.valid),
            back.payload.eq(Cat(self.event.payload, peak)),
            self.event.ready.eq(back.ready),
        ]
        written = Signal(index_bits(dma.COMPLETIONS) + 1)
        word = Cat(event.p.event, event.p.tag, ~written[-1], Const(0, 4), event.p.peak)
        with m.If(event.valid & self.write.ready):
            give(m, self.write, address=self.ring + written[:-1], word=word)
            m.d.comb += event.ready.eq(1)
            m.d.sync += written.eq(written + 1)
        m.d.sync += self.completed.eq(self.completed + self.done)
