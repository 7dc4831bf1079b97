"""Writes each local expert's list of rows."""

from relayfab_model.dma.completions import LIST, can_write, write_word
from relayfab_model.dma.lane.lister import Lister
from relayfab_model.dma.layouts import CLOSE, Shared
from relayfab_model.dma.masters.writer import Writer
from relayfab_model.dma.queue import Now
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record

_IDLE, _CLEAR, SERVE, _READ, _ADD, _WRITE, _DRAIN = range(7)


class RowLists(Record):
    state: int
    lengths: int
    expert: int
    row: int
    first: int
    lane: int
    is_closing: int
    unanswered: int
    answered: int
    index: int
    listed: int
    listed_row: int
    closed: int
    full: int


@hot
def _write(unit: RowLists, now: Now, shared: Shared, writer: Writer) -> None:
    start = shared.dispatch.lists + unit.expert * shared.dispatch.list_words
    length = int(now.ram.tables[unit.lengths + unit.expert])
    if unit.is_closing:
        write_word(writer, now, start, length, LIST)
        unit.expert, unit.state = unit.expert + 1, _READ
    elif length + 1 == shared.dispatch.list_words:
        unit.full = 1
        return
    else:
        write_word(writer, now, start + length + 1, unit.row, LIST)
        now.ram.tables[unit.lengths + unit.expert] = length + 1
        unit.answered, unit.index, unit.listed, unit.listed_row = unit.lane, length, 1, unit.first
        unit.state = SERVE
    unit.unanswered += 1


@step
def step_row_lists(
    unit: RowLists, now: Now, shared: Shared, writer: Writer, chosen: int, lister: Lister
) -> None:
    """After the lanes. `chosen` is a mask of the lane whose `lister` it serves."""
    is_past = unit.expert == shared.batch[shared.dispatch.tag].experts
    unit.answered = unit.listed = unit.listed_row = unit.closed = 0
    if unit.state == _IDLE:
        if shared.start:
            unit.expert, unit.is_closing, unit.state = 0, 0, _CLEAR
    elif unit.state == _CLEAR:
        now.ram.tables[unit.lengths + unit.expert] = 0
        unit.expert, unit.state = unit.expert + 1, SERVE if is_past else _CLEAR
    elif unit.state == SERVE:
        if chosen:
            unit.expert, unit.row, unit.first = lister.expert, lister.row, not lister.found
            unit.lane, unit.state = chosen, _READ
        elif shared.phase == CLOSE:
            unit.expert, unit.is_closing, unit.state = 0, 1, _READ
    elif unit.state == _READ:
        unit.state = _DRAIN if is_past else _ADD
    elif unit.state == _ADD:
        unit.state = _WRITE
    elif unit.state == _WRITE:
        if can_write(writer, now):
            _write(unit, now, shared, writer)
    elif not unit.unanswered:
        unit.closed, unit.state = 1, _IDLE
    unit.unanswered -= writer.done != 0 and writer.done_mark == LIST
