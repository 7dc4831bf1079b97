"""Finds where in a tensor a chunk lies, and refuses one that lies outside."""

from relayfab_model.dma.queue import Now, Queue, has_room, push_command
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record

WHOLE = -1
"""In place of a chunk."""
_IDLE, _TAKEN, _ROW, _SCALE, _ADD, _GIVE = range(6)


class Tensor(Record):
    """It has `rows` rows of `flits` for each of its `sources`."""

    address: int
    sources: int
    rows: int
    flits: int


class Locator(Record):
    state: int
    tensor: Tensor
    address: int
    beats: int
    mark: int
    is_inside: int
    stray: int


@hot
def is_free(locator: Locator) -> bool:
    return locator.state == _IDLE


@hot
def look_in(locator: Locator, address: int, sources: int, rows: int, flits: int) -> None:
    tensor = locator.tensor
    tensor.address, tensor.sources, tensor.rows, tensor.flits = address, sources, rows, flits


@step
def locate(
    locator: Locator, now: Now, source: int, row: int, chunk: int, beats: int, mark: int
) -> None:
    """After `look_in`, and before the locator's step."""
    tensor, offset = locator.tensor, max(0, chunk) * now.sizes.chunk_flits
    fits = chunk == WHOLE or 0 < beats == min(tensor.flits - offset, now.sizes.chunk_flits)
    locator.is_inside = fits and source < tensor.sources and row < tensor.rows
    locator.address = tensor.address + (source * tensor.rows + row) * tensor.flits + offset
    locator.beats, locator.mark = tensor.flits if chunk == WHOLE else beats, mark
    locator.state = _TAKEN


@hot
def step_locator(locator: Locator, now: Now, commands: Queue) -> None:
    if locator.state == _GIVE:
        if not locator.stray and has_room(commands, now):
            push_command(commands, now, locator.address, locator.beats, locator.mark)
            locator.state = _IDLE
    elif locator.state != _IDLE:
        locator.stray = locator.state == _ADD and not locator.is_inside
        locator.state += 1
