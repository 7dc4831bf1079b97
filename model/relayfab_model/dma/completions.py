"""Writes the ring of completions."""

from relayfab_model.dma.masters.writer import Writer
from relayfab_model.dma.queue import (
    Now,
    Queue,
    back_words,
    has_item,
    has_room,
    pop,
    push,
    push_command,
)
from relayfab_model.dma.submissions import COUNT_MASK
from relayfab_model.kernel.jit import hot
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.ram import put_word
from relayfab_model.spec import dma

LIST, COMPLETION = range(2)
"""The marks of the control master's writes."""


class Completions(Record):
    events: Queue
    written: int
    completed: int


@hot
def can_write(writer: Writer, now: Now) -> bool:
    return has_room(writer.bursts.commands[0], now) and has_room(writer.beats, now)


@hot
def write_word(writer: Writer, now: Now, address: int, word: int, mark: int) -> None:
    push_command(writer.bursts.commands[0], now, address, 1, mark)
    put_word(now.ram, back_words(writer.beats), word)
    push(writer.beats, now)


@hot
def step_completions(unit: Completions, now: Now, writer: Writer, ring: int) -> None:
    if has_item(unit.events, now) and can_write(writer, now):
        lap, entry = divmod(unit.written, dma.COMPLETIONS)
        word = pop(unit.events, now).word | 1 - lap % 2 << dma.EVENT_LAP.offset
        write_word(writer, now, ring + entry, word, COMPLETION)
        unit.written += 1
    if writer.done and writer.done_mark == COMPLETION:
        unit.completed = unit.completed + 1 & COUNT_MASK
