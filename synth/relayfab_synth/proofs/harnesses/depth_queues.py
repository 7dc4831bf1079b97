"""The linked lists of a port, against a plain queue for each depth."""

from amaranth import Signal

from relayfab_hw.logic import one_hot
from relayfab_hw.relay.parts.depth_queues import DepthQueues
from relayfab_synth.proofs.harness import Harness
from relayfab_synth.proofs.harnesses.stand_ins import PlainDepthQueues


def depth_queues(*, levels: int, chunks: int) -> Harness:
    """Any chunk that is not queued may join at any depth. None leaves just after another."""
    unit = DepthQueues(levels=levels, chunks=chunks)
    h, queued = Harness(unit), Signal(chunks, name="queued")
    leaves = h.free("leaves") & ~h.kept("just_left", unit.dequeue)
    h.m.d.comb += [
        unit.chunk.eq(h.within("any_chunk", 0, chunks - 1)),
        unit.enqueue_level.eq(h.within("joins_at", 0, levels - 1)),
        unit.dequeue_level.eq(h.within("leaves_at", 0, levels - 1)),
        unit.enqueue.eq(h.free("joins") & ~queued.bit_select(unit.chunk, 1)),
        unit.dequeue.eq(leaves & unit.waiting.bit_select(unit.dequeue_level, 1)),
    ]
    plain = PlainDepthQueues(h.m, unit, chunks)
    front = plain.front
    left, joined = one_hot(unit.dequeue, front, chunks), one_hot(unit.enqueue, unit.chunk, chunks)
    h.m.d.sync += queued.eq(queued & ~left | joined)
    h.claim("order_none_lost_or_doubled", unit.waiting == plain.waiting)
    h.claim("order_within_a_depth", unit.front == front, when=unit.dequeue)
    h.goal(h.ever("filled", queued.all() & unit.waiting.all()) & (queued == 0))
    return h
