"""The packets that wait for one port: a list for each depth, linked through one table."""

from amaranth import Module, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import delayed, index_bits, named, one_hot, read, select, table
from relayfab_hw.unit import Unit
from relayfab_model.spec.parameters import SHALLOW_TURN


class DepthQueues(Unit):
    """`front` is the head of `dequeue_level`. A chunk can leave in the cycle after it joins.

    None may leave in the cycle after another has, while the next is being read. Every
    SHALLOW_TURNth to leave has the `shallow_turn`.
    """

    def __init__(self, *, levels: int, chunks: int) -> None:
        self._chunks = chunks
        super().__init__(
            {
                "enqueue": In(1),
                "enqueue_level": In(index_bits(levels)),
                "chunk": In(index_bits(chunks)),
                "waiting": Out(levels),
                "dequeue": In(1),
                "dequeue_level": In(index_bits(levels)),
                "shallow_turn": Out(1),
                "front": Out(index_bits(chunks)),
            }
        )

    def build(self, m: Module) -> None:
        levels, joins, leaves = len(self.waiting), self.enqueue_level, self.dequeue_level
        heads, tails = (
            [Signal(len(self.chunk), name=f"{end}_{n}", reset_less=True) for n in range(levels)]
            for end in ("head", "tail")
        )
        m.d.comb += self.front.eq(select(leaves, heads))
        alone = named(m, "alone", self.front == select(leaves, tails))
        joining = named(m, "joining", one_hot(self.enqueue, joins, levels))
        leaving = named(m, "leaving", one_hot(self.dequeue, leaves, levels))
        emptied = named(m, "emptied", one_hot(self.dequeue & alone, leaves, levels))
        remaining = named(m, "remaining", self.waiting & ~emptied)
        following = table(
            m,
            "following",
            depth=self._chunks,
            write=(joining & self.waiting).any(),
            address=select(joins, tails),
            value=self.chunk,
        )
        after_front = read(m, following, self.front, when=self.dequeue)
        refilling = delayed(m, "refilling", leaving & ~emptied, 1)
        turn = Signal(range(SHALLOW_TURN))
        m.d.comb += self.shallow_turn.eq(turn == SHALLOW_TURN - 1)
        m.d.sync += [self.waiting.eq(remaining | joining), turn.eq(turn + self.dequeue)]
        for level, (head, tail) in enumerate(zip(heads, tails, strict=True)):
            with m.If(joining[level]):
                m.d.sync += tail.eq(self.chunk)
            with m.If(refilling[level]):
                m.d.sync += head.eq(after_front)
            with m.Elif(joining[level] & ~remaining[level]):
                m.d.sync += head.eq(self.chunk)
