"""Reading the tree in a header."""

from typing import Any

from relayfab_model.kernel.bits import population
from relayfab_model.kernel.jit import step
from relayfab_model.relay.parts.header import entry_field, get


@step
def entry_of(flits: Any, header: int, degree: int, index: int) -> int:
    return get(flits, header, entry_field(index, degree + 1))


@step
def subtree_end(flits: Any, header: int, degree: int, start: int, end: int) -> int:
    """One past the subtree that begins at entry `start`, or -1 if it has not closed by `end`."""
    unvisited = 1
    for index in range(start, end):
        entry = entry_of(flits, header, degree, index)
        if entry == 0:
            return -1
        unvisited += population(entry & (1 << degree) - 1) - 1
        if unvisited == 0:
            return index + 1
    return -1
