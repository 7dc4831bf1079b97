"""Cuts commands into bursts that AXI4 allows, and sends their addresses."""

from typing import Annotated

from relayfab_model.dma.queue import (
    Now,
    Plan,
    Queue,
    build_queue,
    empty,
    has_item,
    has_room,
    pop,
    push,
)
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.spec import dma

_IDLE, _MEASURE, _OFFER = range(3)
SLAVE_ERROR = 2


class Address(Record):
    """The channel `ar` or `aw`, with the Verilog's names."""

    valid: int
    ready: int
    id: int
    addr: int
    len: int
    size_code: int
    burst: int
    cache: int
    prot: int


class Beats(Record):
    """The channel `r`, `w` or `b`."""

    valid: int
    ready: int
    id: int
    last: int
    resp: int
    strobes: int
    """1 for all of them."""
    flit: int


class Bursts(Record):
    clients: int
    longest: int
    address_mask: int
    state: int
    address: int
    left: int
    mark: int
    failed: int
    failed_at: int
    """In bytes."""
    channel: Address
    awaited: Queue
    commands: Annotated[list[Queue], len(dma.Client)]


def build_bursts(bursts: Bursts, plan: Plan, *, words: int, clients: int, outstanding: int) -> None:
    shift = words.bit_length()
    bursts.clients, bursts.longest = clients, min(dma.MAX_BURST_BEATS, dma.PAGE_BYTES >> shift)
    bursts.address_mask = (1 << plan.shape.dma.address_bits - shift) - 1
    bursts.channel.size_code, bursts.channel.burst, bursts.channel.cache = shift, 1, dma.CACHE
    build_queue(bursts.awaited, plan, outstanding)
    for queue in bursts.commands[:clients]:
        build_queue(queue, plan, 2)


@step
def step_bursts(bursts: Bursts, now: Now, allowed: bool, abort: bool) -> int:
    """Returns the beats of a burst that it issues, or 0."""
    channel, was_valid = bursts.channel, bursts.channel.valid
    if channel.ready:
        channel.valid = 0
    if abort:
        bursts.state = _IDLE
        for client in range(bursts.clients):
            empty(bursts.commands[client])
    elif bursts.state == _IDLE:
        for client in range(bursts.clients):
            if has_item(bursts.commands[client], now):
                command = pop(bursts.commands[client], now)
                bursts.address, bursts.left = command.address & bursts.address_mask, command.beats
                bursts.mark, bursts.state = command.mark, _MEASURE
                break
    elif bursts.state == _MEASURE:
        bursts.state = _OFFER
    elif allowed and not was_valid and has_room(bursts.awaited, now):
        beats = min(bursts.left, bursts.longest - bursts.address % bursts.longest)
        channel.valid, channel.addr, channel.len = 1, bursts.address << channel.size_code, beats - 1
        burst = push(bursts.awaited, now)
        burst.address, burst.mark, burst.last = channel.addr, bursts.mark, beats == bursts.left
        bursts.address = bursts.address + beats & bursts.address_mask
        bursts.left -= beats
        bursts.state = _MEASURE if bursts.left else _IDLE
        return beats
    return 0


@hot
def watch(bursts: Bursts, address: int, response: int) -> bool:
    """Keeps the first error. True if there has been none."""
    if response & SLAVE_ERROR and not bursts.failed:
        bursts.failed, bursts.failed_at = 1, address
    return not bursts.failed
