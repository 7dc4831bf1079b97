"""The chunks that wait for one port: a list for each depth, linked through one table."""

from amaranth import Module, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import index_bits, named, one_hot, read, table
from relayfab_hw.unit import Unit


class DepthQueues(Unit):
    """`front` is the head of `dequeue_level`. A chunk can leave in the cycle after it joins."""

    def __init__(self, *, levels: int, chunk_bits: int) -> None:
        super().__init__(
            {
                "enqueue": In(1),
                "enqueue_level": In(index_bits(levels)),
                "chunk": In(chunk_bits),
                "waiting": Out(levels),
                "dequeue": In(1),
                "dequeue_level": In(index_bits(levels)),
                "front": Out(chunk_bits),
            }
        )

    def build(self, m: Module) -> None:
        levels, bits = len(self.waiting), len(self.chunk)
        joins, leaves = self.enqueue_level, self.dequeue_level
        heads = Signal(levels * bits)
        tails = table(m, "tails", depth=levels, write=self.enqueue, address=joins, value=self.chunk)
        m.d.comb += self.front.eq(heads.word_select(leaves, bits))
        empties = named(m, "empties", self.dequeue & (self.front == read(m, tails, leaves)))
        remaining = self.waiting & ~one_hot(empties, leaves, levels)
        has_tail = named(m, "has_tail", self.waiting.bit_select(joins, 1))
        behind = named(m, "behind_another", has_tail & ~(empties & (joins == leaves)))
        following = table(
            m,
            "following",
            depth=1 << bits,
            write=self.enqueue & has_tail,
            address=read(m, tails, joins),
            value=self.chunk,
        )
        after_front = read(m, following, self.front)
        m.d.sync += self.waiting.eq(remaining | one_hot(self.enqueue, joins, levels))
        with m.If(self.dequeue):
            m.d.sync += heads.word_select(leaves, bits).eq(after_front)
        with m.If(self.enqueue & ~behind):
            m.d.sync += heads.word_select(joins, bits).eq(self.chunk)
