"""The packets that wait for one port: a list for each depth, linked through one table."""

from typing import Any

from relayfab_model.kernel.jit import step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.ram import RamPlan
from relayfab_model.spec.parameters import SHALLOW_TURN


class DepthQueues(Record):
    levels: int
    queued: int
    turn: int
    """Packets that have left since the last shallow turn."""
    counts: int
    heads: int
    tails: int
    following: int


def build_depth_queues(queues: DepthQueues, plan: RamPlan, *, levels: int, chunks: int) -> None:
    queues.levels = levels
    queues.counts = plan.table(levels)
    queues.heads = plan.table(levels)
    queues.tails = plan.table(levels)
    queues.following = plan.table(chunks)


@step
def is_shallow_turn(queues: DepthQueues) -> bool:
    return queues.turn == SHALLOW_TURN - 1


@step
def enqueue(queues: DepthQueues, tables: Any, level: int, chunk: int) -> None:
    if tables[queues.counts + level]:
        tables[queues.following + tables[queues.tails + level]] = chunk
    else:
        tables[queues.heads + level] = chunk
    tables[queues.tails + level] = chunk
    tables[queues.counts + level] += 1
    queues.queued += 1


@step
def dequeue(queues: DepthQueues, tables: Any, level: int) -> int:
    chunk = int(tables[queues.heads + level])
    tables[queues.heads + level] = tables[queues.following + chunk]
    tables[queues.counts + level] -= 1
    queues.queued -= 1
    queues.turn = (queues.turn + 1) % SHALLOW_TURN
    return chunk
