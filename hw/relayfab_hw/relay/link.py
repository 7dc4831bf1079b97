"""One direction of a link, as a delay."""

from amaranth import Const, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import delayed, index_bits, read, table
from relayfab_hw.unit import Unit


class Link(Unit):
    """`far` is what `near` was `latency_cycles` before, and zero until then."""

    def __init__(self, *, bits: int, latency_cycles: int) -> None:
        self._latency = latency_cycles
        super().__init__({"near": In(bits), "far": Out(bits)})

    def build(self, m: Module) -> None:
        if self._latency < 3:
            m.d.comb += self.far.eq(delayed(m, "wire", self.near, self._latency))
            return
        # The read is a slot ahead of the write, so the two never meet.
        slot, wrapped = Signal(index_bits(self._latency)), Signal()
        at_end = slot == self._latency - 1
        ahead = Mux(at_end, 0, slot + 1)
        ring = table(m, "ring", depth=self._latency, write=Const(1), address=slot, value=self.near)
        m.d.sync += [slot.eq(ahead), wrapped.eq(wrapped | at_end)]
        m.d.comb += self.far.eq(Mux(wrapped, read(m, ring, ahead, when=Const(1)), 0))
