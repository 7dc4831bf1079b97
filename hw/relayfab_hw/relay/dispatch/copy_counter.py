"""Counts down each stored chunk's copies, one a cycle, and says when its cell is free."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import delayed, named, one_hot, read, stage, table, total
from relayfab_hw.relay.parts.buffer import place_count
from relayfab_hw.relay.parts.checker import verdict_layout
from relayfab_hw.unit import Unit


class CopyCounter(Unit):
    """A `chunk` of which a copy is `done` is reading, then counting, and then `freeing` if that
    was its last. A chunk that was dropped counts as one copy.
    """

    def __init__(self, chunk: data.StructLayout, *, ports: int) -> None:
        self._chunks = place_count(chunk, ports)
        super().__init__(
            {
                "verdict": In(verdict_layout(chunk, ports)),
                "done": In(1),
                "chunk": In(chunk),
                "freeing": Out(1),
                "freed": Out(chunk),
            }
        )

    def _is_last(
        self, m: Module, reads: Value, reading: Value, counts: Value, counting: Value
    ) -> Value:
        """Of the copy that is counting. Each table has one writer: the checker, or this stage."""
        verdict, started = self.verdict, Signal(self._chunks)
        left = Signal(range(len(verdict.targets) + 1))
        copies = table(
            m,
            "copies",
            depth=self._chunks,
            write=verdict.valid,
            address=verdict.packet.as_value(),
            value=total(verdict.targets),
        )
        after = named(m, "after", (left - 1)[: len(left)])
        unsent = table(m, "unsent", depth=self._chunks, write=counts, address=counting, value=after)
        known = stage(
            m,
            "known",
            again=counts & (reading == counting),
            left=after,
            started=started.bit_select(reading, 1),
        )
        first, later = (read(m, each, reading, when=reads) for each in (copies, unsent))
        m.d.comb += left.eq(Mux(known["again"], known["left"], Mux(known["started"], later, first)))
        last, here = (
            named(m, "last", left <= 1),
            named(m, "here", one_hot(counts, counting, len(started))),
        )
        m.d.sync += started.eq(Mux(last, started & ~here, started | here))
        return last

    def build(self, m: Module) -> None:
        reads = delayed(m, "reads", self.done, 1)
        reading = delayed(m, "reading", self.chunk.as_value(), 1)
        counts, counting = delayed(m, "counts", reads, 1), delayed(m, "counting", reading, 1)
        last = self._is_last(m, reads, reading, counts, counting)
        m.d.sync += [self.freeing.eq(counts & last), self.freed.eq(counting)]
