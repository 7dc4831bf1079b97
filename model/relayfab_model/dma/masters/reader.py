"""The half of an AXI4 master that reads."""

from relayfab_model.dma.masters.bursts import Beats, Bursts, build_bursts, step_bursts, watch
from relayfab_model.dma.queue import (
    Now,
    Plan,
    Queue,
    build_queue,
    empty,
    front,
    has_item,
    has_room,
    pop,
    push_words,
)
from relayfab_model.kernel.jit import hot
from relayfab_model.kernel.record import Record


class Reader(Record):
    bursts: Bursts
    r: Beats
    beats: Queue


def build_reader(reader: Reader, plan: Plan, *, words: int, clients: int) -> None:
    outstanding = plan.shape.dma.outstanding
    build_bursts(reader.bursts, plan, words=words, clients=clients, outstanding=outstanding)
    build_queue(reader.beats, plan, 2, words)
    reader.r.flit = plan.ram.words(words)


@hot
def drive_reader(reader: Reader, now: Now) -> None:
    reader.r.ready = has_room(reader.beats, now) and has_item(reader.bursts.awaited, now)


@hot
def step_reader(reader: Reader, now: Now, abort: bool) -> None:
    bursts, r = reader.bursts, reader.r
    if r.valid and r.ready:
        burst = front(bursts.awaited, now)
        if watch(bursts, burst.address, r.resp):
            beat = push_words(reader.beats, now, r.flit)
            beat.mark, beat.last = burst.mark, r.last & burst.last
        if r.last:
            pop(bursts.awaited, now)
    step_bursts(bursts, now, True, abort)
    if abort:
        bursts.failed = 0
        empty(reader.beats)
