"""Takes COLLECTs down the tree: reserves every operand's cell in one step, then names them.

A job is a COLLECT from its arrival until its sum starts back. Its slot has the number of the cell
that the parent reserved, so a slot is free whenever a COLLECT comes for it, and needs no credit.
A job that cannot have all its cells goes to the back of a queue, and so blocks no other.
"""

from typing import Annotated

from relayfab_model.kernel.bits import has, lowest
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.combine.landing import Landings, reserve
from relayfab_model.relay.parts.bus import Bus, offer, withdraw
from relayfab_model.relay.parts.cell_pool import has_cell
from relayfab_model.relay.parts.fifo import Fifo, build_fifo, pop, push
from relayfab_model.relay.parts.header import get
from relayfab_model.relay.parts.inlet import Inlets, build_inlets, header_of, pick, release
from relayfab_model.relay.parts.ram import Ram, RamPlan
from relayfab_model.relay.parts.serializer import (
    Serializer,
    advance,
    build_serializer,
    start_header,
)
from relayfab_model.relay.parts.splitter import (
    Control,
    Splitter,
    admit,
    build_splitter,
    split,
    targets,
    well_formed,
)
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import (
    MAX_PORTS,
    SPLITTER_STAGES,
    RelayParameters,
    checking_cycles,
)

NONE = -1
_SLOTS = 8
"""More than the headers that can be in the splitter."""


class Collector(Record):
    into: Bus
    out: Bus
    splitter: Splitter
    job: int
    """The job in hand, or NONE."""
    retried: int
    checking_cycles: int
    wait: int
    """Cycles until it is judged."""
    sound: int
    enough: int
    """Each of its targets has a cell for it."""
    unnamed: int
    """Ports that have yet to be told their cell. Until cells are reserved, none."""
    naming_cycles: int
    claimed: int
    """Ports whose header is in the splitter."""
    loading: Annotated[list[int], _SLOTS]
    """The same, by the cycle in which it comes out."""
    retries: Fifo
    ports: int
    operand_cells: int
    """For each job and port, the cell reserved."""
    inlets: Inlets
    serializers: Annotated[list[Serializer], MAX_PORTS]


def build_collector(unit: Collector, plan: RamPlan, parameters: RelayParameters) -> None:
    jobs = parameters.ports * parameters.landing_cells
    build_splitter(
        unit.splitter,
        parameters,
        cell_flits=parameters.chunk_flits,
        only_format=wire.sum_format(parameters.partial_bits),
    )
    build_inlets(unit.inlets, unit.into, plan, parameters, parameters.landing_cells, 0)
    build_fifo(unit.retries, plan, jobs)
    unit.job = NONE
    unit.checking_cycles = checking_cycles(parameters.pipelined)
    unit.naming_cycles = SPLITTER_STAGES * parameters.pipelined
    unit.ports = parameters.ports
    unit.operand_cells = plan.table(jobs * parameters.ports)
    for serializer in unit.serializers[: parameters.ports]:
        build_serializer(serializer, plan, parameters.header.flits)


@step
def operand_ports(unit: Collector, ram: Ram, job: int) -> int:
    header = header_of(unit.inlets, ram, job)
    return targets(unit.splitter, ram.flits, header, job // unit.inlets.cells)


@step
def operand_cell(unit: Collector, ram: Ram, job: int, port: int) -> int:
    return int(ram.tables[unit.operand_cells + job * unit.ports + port])


@step
def job_length(unit: Collector, ram: Ram, job: int) -> int:
    return get(ram.flits, header_of(unit.inlets, ram, job), wire.LENGTH)


@step
def _all_have_cells(landings: Landings, ram: Ram, ports: int, depth: int) -> bool:
    while ports:
        if not has_cell(landings.at[lowest(ports)].pool, ram.tables, depth):
            return False
        ports &= ports - 1
    return True


@step
def _examine(unit: Collector, landings: Landings, ram: Ram) -> None:
    job = unit.job
    header = header_of(unit.inlets, ram, job)
    unit.sound = unit.retried != 0 or (
        ram.tables[unit.inlets.sound + job] != 0
        and well_formed(unit.splitter, ram.flits, header, job // unit.inlets.cells)
    )
    unit.enough = unit.sound != 0 and _all_have_cells(
        landings, ram, operand_ports(unit, ram, job), get(ram.flits, header, wire.DEPTH)
    )


@step
def _try_to_reserve(unit: Collector, landings: Landings, control: Control, ram: Ram) -> None:
    job = unit.job
    header = header_of(unit.inlets, ram, job)
    if not admit(unit.splitter, control, ram.flits, header, unit.sound):
        release(unit.inlets, unit.into, ram, job)
        return
    if not unit.enough:
        push(unit.retries, ram.tables, job)
        return
    ports, depth = operand_ports(unit, ram, job), get(ram.flits, header, wire.DEPTH)
    unit.unnamed = ports
    while ports:
        port = lowest(ports)
        ports &= ports - 1
        cell = reserve(landings, ram, port, depth, job, job_length(unit, ram, job))
        ram.tables[unit.operand_cells + job * unit.ports + port] = cell


@step
def _name_next_cell(unit: Collector, ram: Ram, sending: int, cycle: int) -> None:
    port = lowest(unit.unnamed)
    if has(sending, port):
        return
    serializer = unit.serializers[port]
    header, cell = header_of(unit.inlets, ram, unit.job), operand_cell(unit, ram, unit.job, port)
    start_header(serializer, split(unit.splitter, ram, serializer.header, header, port, cell))
    unit.loading[(cycle + unit.naming_cycles) % _SLOTS] = 1 << port
    unit.claimed |= 1 << port
    unit.unnamed &= unit.unnamed - 1


@step
def _load(unit: Collector, cycle: int) -> None:
    loading = unit.loading[cycle % _SLOTS]
    if loading:
        serializer = unit.serializers[lowest(loading)]
        offer(unit.out, lowest(loading), serializer.front, serializer.left == 1)
        unit.claimed &= ~loading
        unit.loading[cycle % _SLOTS] = 0


@step
def _send(unit: Collector, ram: Ram) -> None:
    moving = unit.out.valid & unit.out.ready
    while moving:
        port = lowest(moving)
        moving &= moving - 1
        serializer = unit.serializers[port]
        advance(serializer, ram)
        if serializer.left:
            offer(unit.out, port, serializer.front, serializer.left == 1)
        else:
            withdraw(unit.out, port)


@hot
def collector_busy(unit: Collector, arrived: int) -> bool:
    return unit.job != NONE or (arrived | unit.retries.count | unit.out.valid | unit.claimed) != 0


@step
def step_collector(
    unit: Collector, landings: Landings, control: Control, ram: Ram, arrived: int, cycle: int
) -> None:
    """`arrived`: the inlets that were waiting when the cycle began. They come before retries."""
    sending, can_retry, waiting = unit.out.valid | unit.claimed, unit.retries.count, unit.wait
    _send(unit, ram)
    if unit.unnamed:
        _name_next_cell(unit, ram, sending, cycle)
    elif unit.job != NONE:
        if waiting == min(1, unit.checking_cycles):
            _examine(unit, landings, ram)
        if waiting:
            unit.wait -= 1
        else:
            _try_to_reserve(unit, landings, control, ram)
    _load(unit, cycle)
    if unit.unnamed or waiting:
        return
    unit.retried = arrived == 0
    if arrived:
        unit.job = pick(unit.inlets, ram, arrived)
    elif can_retry:
        unit.job = pop(unit.retries, ram.tables)
    else:
        unit.job = NONE
    unit.wait = unit.checking_cycles * (unit.job != NONE)
