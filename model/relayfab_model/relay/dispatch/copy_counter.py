"""Counts down each stored chunk's copies, one a cycle, and says when its cell is free."""

from typing import Any

from relayfab_model.kernel.jit import hot
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.control import NONE
from relayfab_model.relay.parts.ram import RamPlan


class CopyCounter(Record):
    """Each stage holds a chunk, or NONE. A chunk that was dropped counts as one copy."""

    copies: int
    """For each chunk, those still to be read."""
    reading: int
    counting: int
    freeing: int


def build_copy_counter(counter: CopyCounter, plan: RamPlan, chunks: int) -> None:
    counter.copies = plan.table(chunks)
    counter.reading = counter.counting = counter.freeing = NONE


@hot
def counter_work(counter: CopyCounter) -> int:
    return int(max(counter.reading, counter.counting, counter.freeing) != NONE)


@hot
def step_copy_counter(counter: CopyCounter, tables: Any, done: int) -> None:
    """`done`: the chunk of which a copy has been read, or NONE."""
    counter.freeing = NONE
    if counter.counting != NONE:
        tables[counter.copies + counter.counting] -= 1
        if tables[counter.copies + counter.counting] == 0:
            counter.freeing = counter.counting
    counter.counting = counter.reading
    counter.reading = done
