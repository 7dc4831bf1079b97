"""A queue."""

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import index_bits, read, stepped, table
from relayfab_hw.unit import Unit


class Fifo(Unit):
    """An item is at the front in the cycle after its push. Its owner never lets it overflow."""

    def __init__(self, *, bits: int, capacity: int) -> None:
        self._capacity = capacity
        super().__init__({"push": In(1), "item": In(bits), "front": Out(stream.Signature(bits))})

    def build(self, m: Module) -> None:
        head, tail = (Signal(index_bits(self._capacity), name=name) for name in ("head", "tail"))
        count, front = Signal(range(self._capacity + 1)), self.front
        pop = front.valid & front.ready
        items = table(
            m, "items", depth=self._capacity, write=self.push, address=tail, value=self.item
        )
        m.d.comb += front.payload.eq(read(m, items, head))
        m.d.sync += [
            count.eq(stepped(count, up=self.push, down=pop)),
            front.valid.eq(self.push | count[1:].any() | (front.valid & ~front.ready)),
        ]
        for pointer, moves in ((head, pop), (tail, self.push)):
            with m.If(moves):
                m.d.sync += pointer.eq(Mux(pointer == self._capacity - 1, 0, pointer + 1))
