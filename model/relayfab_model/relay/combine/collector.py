"""Takes COLLECTs down the tree: reserves every operand's cell in one step, then names them.

A job is a COLLECT from its arrival until its sum starts back. Its slot has the number of the cell
that the parent reserved, so a slot is free whenever a COLLECT comes for it, and needs no credit.
A job that cannot have all its cells goes to the back of a queue, and so blocks no other.
"""

from typing import Annotated

from relayfab_model.kernel.bits import lowest
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.combine.landing import Landings, ask, reserve
from relayfab_model.relay.parts.buffer import Buffer
from relayfab_model.relay.parts.bus import Bus, offer, withdraw
from relayfab_model.relay.parts.cell_pool import has_cell
from relayfab_model.relay.parts.checker import Checker, build_checker, step_checker
from relayfab_model.relay.parts.control import NONE, Control
from relayfab_model.relay.parts.fifo import Fifo, build_fifo, pop, push
from relayfab_model.relay.parts.header import get
from relayfab_model.relay.parts.inlet import (
    Inlets,
    build_inlets,
    header_of,
    inlets_work,
    pick,
    release,
    step_inlets,
)
from relayfab_model.relay.parts.ram import Ram, RamPlan
from relayfab_model.relay.parts.serializer import (
    Serializer,
    advance,
    build_serializer,
    start_header,
)
from relayfab_model.relay.parts.splitter import Splitter, build_splitter, split, step_splitter
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import MAX_PORTS, RelayParameters


class Collector(Record):
    into: Bus
    out: Bus
    ports: int
    batches: int
    seeking: int
    """The job that looks for cells in this cycle, or NONE."""
    reserving: int
    """The job that takes them, or NONE."""
    retries: Fifo
    links: int
    lanes: int
    """For each job, its targets of each kind, since a table's words are too short for both."""
    operand_cells: int
    """For each job and port, the cell reserved."""
    checker: Checker
    splitter: Splitter
    inlets: Inlets
    serializers: Annotated[list[Serializer], MAX_PORTS]


def build_collector(unit: Collector, plan: RamPlan, parameters: RelayParameters) -> None:
    jobs = parameters.ports * parameters.landing_cells
    build_checker(
        unit.checker,
        parameters,
        cell_flits=parameters.chunk_flits,
        only_format=wire.sum_format(parameters.partial_bits),
    )
    build_splitter(unit.splitter)
    build_inlets(unit.inlets, unit.into, plan, parameters, parameters.landing_cells, 0)
    build_fifo(unit.retries, plan, jobs)
    unit.seeking = unit.reserving = NONE
    unit.ports, unit.batches = parameters.ports, parameters.batches
    unit.links, unit.lanes = plan.table(jobs), plan.table(jobs)
    unit.operand_cells = plan.table(jobs * parameters.ports)
    for serializer in unit.serializers[: parameters.ports]:
        build_serializer(serializer, plan, parameters.header.flits)


@step
def operand_ports(unit: Collector, ram: Ram, job: int) -> int:
    links = int(ram.tables[unit.links + job]) & 0xFFFF_FFFF
    return links | int(ram.tables[unit.lanes + job]) << unit.inlets.degree


@step
def operand_cell(unit: Collector, ram: Ram, job: int, port: int) -> int:
    return int(ram.tables[unit.operand_cells + job * unit.ports + port])


@step
def job_field(unit: Collector, ram: Ram, job: int, field: wire.Field) -> int:
    return get(ram.flits, header_of(unit.inlets, ram, job), field)


@step
def level_of(unit: Collector, ram: Ram, job: int) -> int:
    """Each batch has a cell of its own for each depth, so that neither can hold up the other."""
    batch = job_field(unit, ram, job, wire.BATCH) % unit.batches
    return job_field(unit, ram, job, wire.DEPTH) * unit.batches + batch


@step
def _admit(unit: Collector, ram: Ram) -> int:
    """Returns the job, or NONE if it is dropped."""
    verdict, degree = unit.checker.verdict, unit.inlets.degree
    if not verdict.targets:
        release(unit.inlets, unit.into, ram, verdict.packet)
        return NONE
    links = verdict.targets & (1 << degree) - 1
    ram.tables[unit.links + verdict.packet] = links - (links >> 31 << 32)
    ram.tables[unit.lanes + verdict.packet] = verdict.targets >> degree
    return verdict.packet


@step
def _seek(unit: Collector, landings: Landings, ram: Ram) -> bool:
    """A port at which another job is taking a cell in this cycle counts as having none."""
    ports, level = operand_ports(unit, ram, unit.seeking), level_of(unit, ram, unit.seeking)
    if unit.reserving != NONE and ports & operand_ports(unit, ram, unit.reserving):
        return False
    while ports:
        if not has_cell(landings.at[lowest(ports)].pool, ram.tables, level):
            return False
        ports &= ports - 1
    return True


@step
def _reserve(unit: Collector, landings: Landings, ram: Ram) -> None:
    job = unit.reserving
    ports, level = operand_ports(unit, ram, job), level_of(unit, ram, job)
    while ports:
        port = lowest(ports)
        ports &= ports - 1
        cell = reserve(landings, ram, port, level, job, job_field(unit, ram, job, wire.LENGTH))
        ram.tables[unit.operand_cells + job * unit.ports + port] = cell


@step
def _find_cells(unit: Collector, landings: Landings, ram: Ram) -> None:
    """New arrivals come before retries."""
    job = _admit(unit, ram) if unit.checker.verdict.packet != NONE else NONE
    if job == NONE and unit.retries.count:
        job = pop(unit.retries, ram.tables)
    found = unit.seeking != NONE and _seek(unit, landings, ram)
    if unit.seeking != NONE and not found:
        push(unit.retries, ram.tables, unit.seeking)
    if unit.reserving != NONE:
        _reserve(unit, landings, ram)
    unit.reserving = unit.seeking if found else NONE
    unit.seeking = job


@step
def _name_cells(unit: Collector, landings: Landings, ram: Ram, waiting: int) -> None:
    dequeuing, loading = unit.splitter.dequeuing, unit.splitter.loading
    if dequeuing.port != NONE:
        place = ask(landings, ram, dequeuing.port)
        dequeuing.packet = ram.tables[landings.owners + place]
        dequeuing.far_cell = place % landings.cells
    if loading.port != NONE:
        serializer = unit.serializers[loading.port]
        start_header(serializer, split(unit.inlets, ram, loading, serializer.header))
        offer(unit.out, loading.port, serializer.front, serializer.left == 1)
    step_splitter(unit.splitter, waiting)


@hot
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
def _finding(unit: Collector) -> int:
    return unit.retries.count | int(max(unit.seeking, unit.reserving) != NONE)


@hot
def collector_work(unit: Collector, landings: Landings) -> int:
    naming = landings.asking | unit.splitter.serving | unit.out.valid
    return inlets_work(unit.inlets) | unit.checker.held | _finding(unit) | naming


@hot
def step_collector(
    unit: Collector,
    landings: Landings,
    buffers: list[Buffer],
    control: Control,
    ram: Ram,
    cycle: int,
) -> None:
    arrived, waiting = unit.inlets.waiting, landings.asking & ~unit.out.valid
    _send(unit, ram)
    step_inlets(unit.inlets, unit.into, buffers, control, ram, cycle)
    if waiting | unit.splitter.serving:
        _name_cells(unit, landings, ram, waiting)
    if _finding(unit) or unit.checker.verdict.packet != NONE:
        _find_cells(unit, landings, ram)
    step_checker(unit.checker, unit.inlets, control, ram, pick(unit.inlets, ram, arrived))
