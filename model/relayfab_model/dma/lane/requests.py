"""Keeps a lane's requests until they can be answered, and reads the record of each that may be."""

from relayfab_model.dma.lane.gatherer import BOUNCE, Gatherer
from relayfab_model.dma.lane.locator import WHOLE, Locator, is_free, locate, look_in, step_locator
from relayfab_model.dma.lane.storer import UNTAGGED_TOKEN
from relayfab_model.dma.layouts import Place, Shared, is_posted
from relayfab_model.dma.queue import (
    Now,
    Plan,
    Queue,
    build_queue,
    front_words,
    has_item,
    has_room,
    pop,
    push_words,
)
from relayfab_model.kernel.bits import has
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.bus import Bus
from relayfab_model.relay.parts.header import get
from relayfab_model.relay.parts.ram import copy_flits
from relayfab_model.spec import wire
from relayfab_model.spec.dma import Client

_TAKE, _CHECK, _REQUEUE, _OPEN = range(4)
RECORD = int(Client.RECORD)


class Requests(Record):
    state: int
    arrived: int
    flit: int
    is_whole: int
    header: int
    awaited: int
    """An expert, counted from 1, that was found not to be posted; or 0."""
    waiting: Queue
    locator: Locator


def build_requests(unit: Requests, plan: Plan) -> None:
    relay, ram = plan.shape.relay, plan.ram
    unit.arrived, unit.header = (ram.flits(relay.header.bare.flits) for _ in range(2))
    build_queue(unit.waiting, plan, relay.landing_cells, relay.header.bare.flits * ram.flit_words)


@step
def _seek(unit: Requests, now: Now, shared: Shared, place: Place, gatherer: Gatherer) -> None:
    flits, header = now.ram.flits, unit.header
    batch = shared.batch[get(flits, header, wire.BATCH)]
    if unit.state == _CHECK:
        is_ready = batch.received != 0 and (not unit.awaited or is_posted(batch, unit.awaited - 1))
        unit.state = _OPEN if is_ready else _REQUEUE
    elif unit.state == _REQUEUE:
        unit.state = _REQUEUE if gatherer.state == BOUNCE else _TAKE
    elif has_room(gatherer.opened, now) and is_free(unit.locator):
        push_words(gatherer.opened, now, header)
        look_in(unit.locator, batch.records, place.nodes, batch.source_rows, now.sizes.record_flits)
        source, row = get(flits, header, wire.SOURCE), get(flits, header, UNTAGGED_TOKEN)
        locate(unit.locator, now, source, row, WHOLE, 0, RECORD)
        unit.state = _TAKE


@hot
def step_requests(
    unit: Requests,
    now: Now,
    bus: Bus,
    port: int,
    shared: Shared,
    place: Place,
    gatherer: Gatherer,
    reads: Queue,
) -> None:
    """Before the gatherer."""
    if gatherer.state == BOUNCE:
        push_words(unit.waiting, now, gatherer.header).word = gatherer.expert
    elif unit.state == _REQUEUE:
        push_words(unit.waiting, now, unit.header).word = unit.awaited
    elif unit.is_whole:
        push_words(unit.waiting, now, unit.arrived).word = unit.is_whole = 0
    if has(bus.valid & bus.ready, port):
        copy_flits(now.ram, unit.arrived + unit.flit * now.sizes.flit_words, bus.flit[port], 1)
        unit.is_whole = has(bus.last, port)
        unit.flit = 0 if unit.is_whole else unit.flit + 1
    if unit.state != _TAKE:
        _seek(unit, now, shared, place, gatherer)
    elif has_item(unit.waiting, now):
        copy_flits(now.ram, unit.header, front_words(unit.waiting), now.sizes.bare_flits)
        unit.awaited, unit.state = pop(unit.waiting, now).word, _CHECK
    step_locator(unit.locator, now, reads)
