"""The copy counter, against a plain count for each chunk."""

from amaranth import Mux, Signal

from relayfab_hw.logic import delayed, named, one_hot, select, total
from relayfab_hw.relay.dispatch.copy_counter import CopyCounter
from relayfab_hw.relay.parts.buffer import place_layout
from relayfab_synth.proofs.harness import Harness

_LATENCY = 3
"""From a last copy being `done` to `freeing`."""


def copy_counter(*, ports: int, chunks: int) -> Harness:
    """A chunk that is not stored may get any verdict. From that cycle on its copies may be done,
    in any cycles, and among those of other chunks.
    """
    unit = CopyCounter(place_layout(ports, 2), ports=ports)
    h, stored = Harness(unit), Signal(chunks, name="stored")
    verdict, chunk = unit.verdict, unit.chunk.as_value()
    judged, freed = verdict.packet.as_value(), unit.freed.as_value()
    admitted = named(h.m, "admitted", one_hot(verdict.valid, judged, chunks))
    copies = Mux(verdict.targets.any(), total(verdict.targets), 1)
    lefts = []
    for index in range(chunks):
        before = Signal(range(ports + 1), name=f"left_before_{index}")
        lefts.append(named(h.m, f"left_{index}", Mux(admitted[index], copies, before)))
        h.m.d.sync += before.eq(lefts[index] - (unit.done & (chunk == index)))
    left = named(h.m, "left", select(chunk, lefts))
    h.m.d.comb += [
        judged.eq(h.within("any_judged", 0, chunks - 1)),
        verdict.valid.eq(h.free("judges") & ~stored.bit_select(judged, 1)),
        verdict.targets.eq(h.free("any_targets", ports)),
        chunk.eq(h.within("any_chunk", 0, chunks - 1)),
        unit.done.eq(h.free("sends") & (left > 0)),
    ]
    due = delayed(h.m, "due", one_hot(unit.done & (left == 1), chunk, chunks), _LATENCY)
    h.m.d.sync += stored.eq(stored & ~due | admitted)
    h.claim("credits_freed_after_the_last_copy", unit.freeing == due.any())
    h.claim("credits_for_that_cell", due.bit_select(freed, 1), when=unit.freeing)
    back_to_back = h.lasted("sending", unit.done & (chunk == 0), ports - 1)
    h.goal(h.ever("counted_back_to_back", back_to_back & stored.all()) & (stored == 0))
    return h
