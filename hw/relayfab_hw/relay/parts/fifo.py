"""A queue."""

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import index_bits, read, table
from relayfab_hw.unit import Unit


class Fifo(Unit):
    """An item is at the front in the cycle after its push. Its owner never lets it overflow."""

    def __init__(self, *, bits: int, capacity: int) -> None:
        self._capacity = capacity
        super().__init__({"push": In(1), "item": In(bits), "front": Out(stream.Signature(bits))})

    def build(self, m: Module) -> None:
        head, tail = (Signal(index_bits(self._capacity), name=name) for name in ("head", "tail"))
        count = Signal(range(self._capacity + 1))
        pop = self.front.valid & self.front.ready
        items = table(
            m, "items", depth=self._capacity, write=self.push, address=tail, value=self.item
        )
        m.d.comb += [self.front.valid.eq(count.any()), self.front.payload.eq(read(m, items, head))]
        m.d.sync += count.eq(count + self.push - pop)
        for pointer, moves in ((head, pop), (tail, self.push)):
            with m.If(moves):
                m.d.sync += pointer.eq(Mux(pointer == self._capacity - 1, 0, pointer + 1))
