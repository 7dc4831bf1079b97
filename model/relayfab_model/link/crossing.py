"""The clock crossings, which with equal clocks are delays."""

from typing import Annotated

from relayfab_model.kernel.jit import hot
from relayfab_model.kernel.record import Record
from relayfab_model.link.frame import Item
from relayfab_model.spec.link import QUEUE_BITS

_DEPTH = 1 << QUEUE_BITS
_POINTER_ONES = 2 * _DEPTH - 1


class Synchronizer(Record):
    meta: int
    settled: int


class CrossingQueue(Record):
    items: Annotated[list[Item], _DEPTH]
    tail: int
    head: int
    tail_seen: Synchronizer
    head_seen: Synchronizer
    head_before: int
    drained: int


@hot
def synchronize(unit: Synchronizer, value: int, reset: int) -> None:
    unit.settled, unit.meta = (0, 0) if reset else (unit.meta, value)


@hot
def has_room(queue: CrossingQueue) -> int:
    return int(queue.tail != queue.head_seen.settled ^ _DEPTH)


@hot
def has_item(queue: CrossingQueue) -> int:
    return int(queue.head != queue.tail_seen.settled)


@hot
def back(queue: CrossingQueue) -> Item:
    """To be filled before a push."""
    return queue.items[queue.tail & _DEPTH - 1]


@hot
def front(queue: CrossingQueue) -> Item:
    return queue.items[queue.head & _DEPTH - 1]


@hot
def step_queue(
    queue: CrossingQueue, push: int, pop: int, writer_reset: int, reader_reset: int
) -> None:
    queue.drained = int(writer_reset or queue.tail == queue.head_before)
    queue.head_before = 0 if writer_reset else queue.head_seen.settled
    synchronize(queue.head_seen, queue.head, writer_reset)
    synchronize(queue.tail_seen, queue.tail, reader_reset)
    queue.tail = 0 if writer_reset else queue.tail + push & _POINTER_ONES
    queue.head = 0 if reader_reset else queue.head + pop & _POINTER_ONES
