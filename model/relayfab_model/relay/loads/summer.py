"""Sums a group's vectors of link loads up a spanning tree, and passes the sum back down.

A round is two passes through the same stages: receive, add and send. Going up, the children's
vectors and the host's are added for the parent. Going down, the parent's is the only operand, and
goes to the children and the host. The root turns round in one pass.
"""

from typing import Annotated

from relayfab_model.kernel.bits import has, lowest, with_bit
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.loads.vector_buffer import (
    VectorBuffer,
    build_vector_buffer,
    count_flit,
    flit_at,
    is_final,
    release,
)
from relayfab_model.relay.parts.bus import Bus, offer
from relayfab_model.relay.parts.control import Control
from relayfab_model.relay.parts.header import clear, get, put
from relayfab_model.relay.parts.ram import Ram, RamPlan, copy_flits
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import MAX_DEGREE, RelayParameters, load_adder_stages
from relayfab_model.spec.rounds import MAX_LOAD


class Summer(Record):
    """Its ports are the links, and then the host. Sets of them are masks."""

    host: int
    """The host's port, as a mask. 0 in a relay with no summer."""
    parent: int
    children: int
    going_down: int
    added: int
    """This pass has read its last flits, and its total has yet to leave."""
    in_packet: int
    """Ports part of the way through a packet, be it a COLLECT."""
    diverted: int
    keeping: int
    heads: int
    """Links on which a LOADS packet begins in this cycle."""
    index: int
    present: int
    """Ports whose vector has its flit at `index`."""
    closed: int
    stages: int
    adding: int
    """A bit for each flit in the adder, by its age."""
    ending: int
    targets: int
    collecting: int
    """Links on which the collector is part of the way through a packet."""
    sent: int
    last: int
    header: int
    total: VectorBuffer
    into: Bus
    out: Bus
    """`valid` is the targets to which the flit is still unsent."""
    vectors: Annotated[list[VectorBuffer], MAX_DEGREE + 1]


def build_summer(unit: Summer, plan: RamPlan, parameters: RelayParameters) -> None:
    unit.host = 1 << parameters.degree
    unit.stages = load_adder_stages(parameters.degree)
    unit.header = plan.flits(1)
    unit.into.ready = 2 * unit.host - 1
    for buffer in (unit.total, *unit.vectors[: parameters.degree + 1]):
        build_vector_buffer(buffer, plan, parameters.load_flits)


@hot
def divert(unit: Summer, collects: Bus, ram: Ram) -> None:
    """Takes the flits of LOADS packets from those that the links present to the collector."""
    arriving, into = collects.valid & unit.host - 1, unit.into
    into.valid &= unit.host
    if not arriving:
        return
    unit.heads, ports = 0, arriving & ~unit.in_packet
    while ports:
        if get(ram.flits, collects.flit[lowest(ports)], wire.FORMAT) == wire.FORMAT_LOADS:
            unit.heads |= ports & -ports
        ports &= ports - 1
    ports = arriving & (unit.diverted | unit.heads)
    unit.in_packet = unit.in_packet & ~arriving | arriving & ~collects.last
    unit.diverted = (unit.diverted | ports) & unit.in_packet
    collects.valid &= ~ports
    while ports:
        port = lowest(ports)
        ports &= ports - 1
        offer(into, port, collects.flit[port], has(collects.last, port))


@hot
def share_channel(unit: Summer, collects: Bus, free: int) -> int:
    """It has a link from its header to its end, but for a COLLECT that has begun.

    Returns the links of `free` that neither uses in this cycle.
    """
    own = unit.targets & ~unit.collecting
    unit.out.ready = unit.out.ready & unit.host | free & own
    collects.ready = collects.ready & -unit.host | free & ~own
    return free & ~(own & unit.out.valid | ~own & collects.valid)


@step
def _open(unit: Summer, control: Control, ram: Ram, port: int) -> None:
    header = unit.into.flit[port]
    expected = has(unit.parent | unit.children, port) and unit.vectors[port].written == 0
    if get(ram.flits, header, wire.EPOCH) != control.epoch:
        control.stale += 1
    elif expected and not get(ram.flits, header, wire.ENTRIES) | has(unit.into.last, port):
        unit.keeping |= 1 << port
    else:
        control.malformed += 1


@step
def _receive(unit: Summer, control: Control, ram: Ram, moving: int) -> None:
    into = unit.into
    if moving & unit.host:
        unit.keeping |= unit.host & ~unit.in_packet
        unit.in_packet = unit.in_packet & ~unit.host | unit.host & ~into.last
    while moving:
        port = lowest(moving)
        moving &= moving - 1
        vector, last = unit.vectors[port], has(into.last, port)
        if has(unit.heads, port):
            _open(unit, control, ram, port)
        elif has(unit.keeping, port):
            if ram.payloads:
                copy_flits(ram, flit_at(vector, ram, vector.written), into.flit[port], 1)
            count_flit(vector, last)
            unit.keeping &= ~(vector.closed << port)
            control.malformed += vector.closed & ~last


@hot
def _operands(unit: Summer) -> int:
    return unit.parent if unit.going_down else unit.children | unit.host


@hot
def _adds(unit: Summer) -> bool:
    return not (unit.added or _operands(unit) & ~unit.present & ~unit.closed)


@step
def _sum_flits(unit: Summer, ram: Ram, ports: int) -> None:
    """The sum is in its place early, but is counted only as it leaves the adder."""
    flits, to = ram.flits, flit_at(unit.total, ram, unit.index)
    clear(flits, to, ram.flit_words)
    while ports:
        term = flit_at(unit.vectors[lowest(ports)], ram, unit.index)
        ports &= ports - 1
        for word in range(ram.flit_words):
            flits[to + word] = min(int(flits[to + word]) + int(flits[term + word]), MAX_LOAD)


@step
def _add(unit: Summer, control: Control, ram: Ram) -> int:
    """A flit of every operand. Returns those whose buffers are now to be released."""
    ports = operands = _operands(unit)
    if ram.payloads:
        _sum_flits(unit, ram, operands & unit.present)
    unit.adding |= 1
    while ports and is_final(unit.vectors[lowest(ports)], unit.index):
        ports &= ports - 1
    if ports:
        unit.index += 1
        return 0
    control.malformed += int(operands & ~unit.present != 0)
    unit.index, unit.added = 0, 1
    unit.ending |= 1
    return operands


@step
def _offer(unit: Summer, ports: int, flit: int) -> None:
    while ports:
        offer(unit.out, lowest(ports), flit, unit.last)
        ports &= ports - 1


@step
def _send(unit: Summer, control: Control, ram: Ram) -> None:
    """All targets take one flit before any is offered the next."""
    unit.out.valid &= ~unit.out.ready
    if unit.out.valid:
        return
    present = unit.total.written > unit.sent
    if unit.last:
        release(unit.total)
        unit.going_down = unit.targets & unit.host == 0
        unit.added = unit.targets = unit.last = unit.sent = 0
    elif present and not unit.targets:
        descends = unit.going_down or not unit.parent
        unit.targets = unit.children | unit.host if descends else unit.parent
        clear(ram.flits, unit.header, ram.flit_words)
        put(ram.flits, unit.header, wire.EPOCH, control.epoch)
        put(ram.flits, unit.header, wire.FORMAT, wire.FORMAT_LOADS)
        _offer(unit, unit.targets & ~unit.host, unit.header)
    elif present:
        unit.last = is_final(unit.total, unit.sent)
        _offer(unit, unit.targets, flit_at(unit.total, ram, unit.sent))
        unit.sent += 1


@step
def _step_stages(unit: Summer, control: Control, ram: Ram) -> None:
    released = _add(unit, control, ram) if _adds(unit) else 0
    _send(unit, control, ram)
    if has(unit.adding, 1 + unit.stages):
        count_flit(unit.total, has(unit.ending, 1 + unit.stages))
    in_the_adder = (2 << unit.stages) - 1
    unit.adding, unit.ending = (unit.adding & in_the_adder) << 1, (unit.ending & in_the_adder) << 1
    _receive(unit, control, ram, unit.into.valid & unit.into.ready)
    for port in range(lowest(unit.host) + 1):
        vector = unit.vectors[port]
        if has(released, port):
            release(vector)
        unit.present = with_bit(unit.present, port, vector.written > unit.index)
        unit.closed = with_bit(unit.closed, port, vector.closed)
    unit.into.ready = unit.host - 1 | unit.host & (unit.in_packet | ~unit.closed)


@hot
def summer_work(unit: Summer) -> int:
    """Zero if it will do nothing until something arrives."""
    return unit.host and unit.added | unit.index | int(_adds(unit))


@hot
def step_summer(unit: Summer, control: Control, collects: Bus, ram: Ram) -> None:
    """Call before the collector steps. `collects` are those that it offers."""
    moving = collects.valid & collects.ready
    unit.collecting = (unit.collecting & ~moving | moving & ~collects.last) & unit.host - 1
    if unit.into.valid | summer_work(unit):
        _step_stages(unit, control, ram)
