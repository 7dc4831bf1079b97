"""The finished jobs that wait for one port. The deepest goes first, having furthest to go."""

from typing import Any

from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.control import NONE
from relayfab_model.relay.parts.depth_queues import (
    DepthQueues,
    build_depth_queues,
    dequeue,
    is_shallow_turn,
)
from relayfab_model.relay.parts.ram import RamPlan


class Outbox(Record):
    queues: DepthQueues
    dequeuing: int
    """The level that was chosen, or NONE."""
    ordering: int
    """The slot of the job whose answer the sender takes in this cycle, or NONE."""


def build_outbox(outbox: Outbox, plan: RamPlan, *, levels: int, slots: int) -> None:
    build_depth_queues(outbox.queues, plan, levels=levels, chunks=slots)
    outbox.dequeuing = outbox.ordering = NONE


@hot
def under_way(outbox: Outbox) -> int:
    return int(max(outbox.dequeuing, outbox.ordering) != NONE)


@step
def step_outbox(outbox: Outbox, tables: Any, sender_busy: int) -> None:
    queues, chosen = outbox.queues, NONE
    if queues.queued and not (sender_busy or under_way(outbox)):
        chosen, onward = (0, 1) if is_shallow_turn(queues) else (queues.levels - 1, -1)
        while tables[queues.counts + chosen] == 0:
            chosen += onward
    level = outbox.dequeuing
    outbox.ordering = NONE if level == NONE else dequeue(queues, tables, level)
    outbox.dequeuing = chosen
