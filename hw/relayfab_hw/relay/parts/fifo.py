"""A queue."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import memory, stream
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import MACRO_WORDS, index_bits, named, read, stepped, table
from relayfab_hw.unit import Unit


class Fifo(Unit):
    """An item is at the front in the cycle after its push. Its owner never lets it overflow.

    From `macro_words` of capacity, its memory's read is registered.
    """

    def __init__(self, *, bits: int, capacity: int, macro_words: int = MACRO_WORDS) -> None:
        self._capacity, self._registered = capacity, capacity >= macro_words
        super().__init__({"push": In(1), "item": In(bits), "front": Out(stream.Signature(bits))})

    def _after(self, pointer: Value) -> Value:
        return Mux(pointer == self._capacity - 1, 0, pointer + 1)

    def _read_ahead(self, m: Module, items: memory.Memory, second: Value, several: Value) -> Value:
        """A pop reads the second item. One that goes straight to the front passes the memory by."""
        pop = self.front.valid & self.front.ready
        passed, newest = Signal(), Signal(len(self.item), reset_less=True)
        with m.If(pop | ~self.front.valid):
            m.d.sync += passed.eq(~several)
            with m.If(self.push):
                m.d.sync += newest.eq(self.item)
        return Mux(passed, newest, read(m, items, second, when=pop & several))

    def build(self, m: Module) -> None:
        head, tail = (Signal(index_bits(self._capacity), name=name) for name in ("head", "tail"))
        count, front = Signal(range(self._capacity + 1)), self.front
        pop, several = front.valid & front.ready, named(m, "several", count[1:].any())
        items = table(
            m, "items", depth=self._capacity, write=self.push, address=tail, value=self.item
        )
        second = named(m, "second", self._after(head)[: len(head)])
        m.d.comb += front.payload.eq(
            self._read_ahead(m, items, second, several)
            if self._registered
            else read(m, items, head)
        )
        m.d.sync += [
            count.eq(stepped(count, up=self.push, down=pop)),
            front.valid.eq(self.push | several | (front.valid & ~front.ready)),
        ]
        with m.If(pop):
            m.d.sync += head.eq(second)
        with m.If(self.push):
            m.d.sync += tail.eq(self._after(tail))
