"""A queue of integers."""

from typing import Any

from relayfab_model.kernel.jit import step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.ram import RamPlan


class Fifo(Record):
    items: int
    capacity: int
    head: int
    count: int


def build_fifo(fifo: Fifo, plan: RamPlan, capacity: int) -> None:
    fifo.items = plan.table(capacity)
    fifo.capacity = capacity


@step
def push(fifo: Fifo, tables: Any, item: int) -> None:
    tables[fifo.items + (fifo.head + fifo.count) % fifo.capacity] = item
    fifo.count += 1


@step
def pop(fifo: Fifo, tables: Any) -> int:
    item = int(tables[fifo.items + fifo.head])
    fifo.head = (fifo.head + 1) % fifo.capacity
    fifo.count -= 1
    return item
