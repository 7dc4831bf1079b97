"""A queue."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import memory, stream
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import MACRO_WORDS, index_bits, named, read, stepped, table
from relayfab_hw.unit import Unit


class Fifo(Unit):
    """An item is at the front in the cycle after its push. Its owner never lets it overflow.

    From `macro_words` of capacity, its memory's read is registered. With `front_register`, the
    front comes straight from flip-flops, in the same cycles, and a full queue must get no push.
    """

    def __init__(
        self,
        *,
        bits: int,
        capacity: int,
        macro_words: int = MACRO_WORDS,
        front_register: bool = False,
    ) -> None:
        self._capacity, self._registered = capacity, capacity >= macro_words
        self._front_register = front_register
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

    def _from_register(self, m: Module, several: Value) -> Value:
        first, second = (
            Signal(len(self.item), name=name, reset_less=True) for name in ("first", "second")
        )
        is_free = named(m, "is_free", self.front.ready | ~self.front.valid)
        if self._capacity == 2:
            with m.If(~several):
                m.d.sync += second.eq(self.item)
        else:
            rest = m.submodules.rest = Fifo(bits=len(self.item), capacity=self._capacity)
            m.d.comb += [
                rest.push.eq(self.push & (several | ~is_free)),
                rest.item.eq(self.item),
                rest.front.ready.eq(self.front.ready),
                second.eq(rest.front.payload),
            ]
        with m.If(is_free):
            m.d.sync += first.eq(Mux(several, second, self.item))
        return first

    def _from_memory(self, m: Module, several: Value) -> Value:
        head, tail = (Signal(index_bits(self._capacity), name=name) for name in ("head", "tail"))
        items = table(
            m, "items", depth=self._capacity, write=self.push, address=tail, value=self.item
        )
        second = named(m, "second", self._after(head)[: len(head)])
        with m.If(self.front.valid & self.front.ready):
            m.d.sync += head.eq(second)
        with m.If(self.push):
            m.d.sync += tail.eq(self._after(tail))
        if self._registered:
            return self._read_ahead(m, items, second, several)
        return read(m, items, head)

    def build(self, m: Module) -> None:
        count, front = Signal(range(self._capacity + 1)), self.front
        pop, several = front.valid & front.ready, named(m, "several", count[1:].any())
        keep = self._from_register if self._front_register else self._from_memory
        m.d.comb += front.payload.eq(keep(m, several))
        m.d.sync += [
            count.eq(stepped(count, up=self.push, down=pop)),
            front.valid.eq(self.push | several | (front.valid & ~front.ready)),
        ]
