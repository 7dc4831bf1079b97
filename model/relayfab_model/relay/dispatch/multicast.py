"""The multicast unit: stores a chunk once, copies it to each target, and frees it after the last.

Control does one operation a cycle, in two stages. Admitting a chunk checks its header and queues
it at its targets. Serving a port takes back the cell that it has sent and starts its next chunk.
"""

from typing import Annotated

from relayfab_model.kernel.bits import has, lowest, next_in_turn, population, with_bit
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.dispatch.depth_queues import (
    DepthQueues,
    build_depth_queues,
    dequeue,
    enqueue,
)
from relayfab_model.relay.parts.buffer import Buffer, build_buffer
from relayfab_model.relay.parts.bus import Bus
from relayfab_model.relay.parts.cell_pool import (
    CellPool,
    build_cell_pool,
    give_back,
    has_cell,
    take_cell,
)
from relayfab_model.relay.parts.header import get
from relayfab_model.relay.parts.inlet import (
    Inlets,
    build_inlets,
    header_of,
    pick,
    release,
    step_inlets,
)
from relayfab_model.relay.parts.ram import Ram, RamPlan
from relayfab_model.relay.parts.sender import (
    Senders,
    build_senders,
    start_sending,
    step_senders,
    take_back,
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
from relayfab_model.spec.parameters import MAX_DEGREE, MAX_PORTS, RelayParameters

NONE = -1


class Credits(Record):
    """Cells given back on each link in one cycle."""

    valid: int
    cell: Annotated[list[int], MAX_DEGREE]


class Operation(Record):
    """The register between the two stages. Each field is NONE when it has no part to play."""

    admitted: int
    port: int
    started: int
    finished: int
    far_cell: int


class Multicast(Record):
    into: Bus
    out: Bus
    credits_in: Credits
    credits_out: Credits
    splitter: Splitter
    operation: Operation
    copies: int
    """For each stored chunk, the copies still to be read."""
    startable: int
    """Ports with a queued chunk for which the far end has a cell."""
    served: int
    inlets: Inlets
    senders: Senders
    buffers: Annotated[list[Buffer], MAX_PORTS]
    queues: Annotated[list[DepthQueues], MAX_PORTS]
    far_cells: Annotated[list[CellPool], MAX_DEGREE]


def build_multicast(unit: Multicast, plan: RamPlan, parameters: RelayParameters) -> None:
    cells, cell_flits = parameters.dispatch_cells, parameters.dispatch_cell_flits
    chunks = parameters.ports * cells
    build_splitter(unit.splitter, parameters, cell_flits=cell_flits)
    build_inlets(unit.inlets, unit.into, plan, parameters, cells, cell_flits)
    build_senders(unit.senders, plan, parameters, parameters.header.flits)
    unit.copies = plan.table(chunks)
    unit.operation.admitted = unit.operation.port = NONE
    for port in range(parameters.ports):
        levels = parameters.depth_limit if port < parameters.degree else 1
        build_depth_queues(unit.queues[port], plan, levels=levels, chunks=chunks)
        build_buffer(
            unit.buffers[port], plan, cells=cells, cell_flits=cell_flits, banks=parameters.banks
        )
    for pool in unit.far_cells[: parameters.degree]:
        build_cell_pool(pool, plan, cells=cells, levels=parameters.depth_limit)


@step
def _deepest_startable(unit: Multicast, ram: Ram, port: int) -> int:
    queues = unit.queues[port]
    for level in range(queues.levels - 1, -1, -1):
        if ram.tables[queues.counts + level] and (
            port >= unit.splitter.degree or has_cell(unit.far_cells[port], ram.tables, level)
        ):
            return level
    return NONE


@step
def _review(unit: Multicast, ram: Ram, port: int) -> None:
    unit.startable = with_bit(unit.startable, port, _deepest_startable(unit, ram, port) != NONE)


@step
def _choose(unit: Multicast, ram: Ram, to_serve: int, spent: int, to_admit: int) -> None:
    """The first stage. Serving comes before admitting."""
    operation = unit.operation
    operation.admitted = operation.port = operation.started = operation.finished = NONE
    operation.far_cell = 0
    if to_serve:
        port = operation.port = unit.served = next_in_turn(to_serve, unit.served)
        if has(spent, port):
            operation.finished = take_back(unit.senders, port, unit.inlets.cells)
        level = _deepest_startable(unit, ram, port)
        if level != NONE:
            operation.started = dequeue(unit.queues[port], ram.tables, level)
            if port < unit.splitter.degree:
                operation.far_cell = take_cell(unit.far_cells[port], ram.tables, level)
            _review(unit, ram, port)
    elif to_admit:
        operation.admitted = pick(unit.inlets, ram, to_admit)


@step
def _free(unit: Multicast, ram: Ram, chunk: int) -> None:
    release(unit.inlets, unit.into, ram, chunk)
    port = chunk // unit.inlets.cells
    if port < unit.splitter.degree:
        unit.credits_out.valid = 1 << port
        unit.credits_out.cell[port] = chunk % unit.inlets.cells


@step
def _admit(unit: Multicast, control: Control, ram: Ram, chunk: int) -> None:
    header = header_of(unit.inlets, ram, chunk)
    entry_port = chunk // unit.inlets.cells
    sound = ram.tables[unit.inlets.sound + chunk] != 0 and well_formed(
        unit.splitter, ram.flits, header, entry_port
    )
    if not admit(unit.splitter, control, ram.flits, header, sound):
        _free(unit, ram, chunk)
        return
    ports = targets(unit.splitter, ram.flits, header, entry_port)
    ram.tables[unit.copies + chunk] = population(ports)
    while ports:
        port = lowest(ports)
        ports &= ports - 1
        level = get(ram.flits, header, wire.DEPTH) if port < unit.splitter.degree else 0
        enqueue(unit.queues[port], ram.tables, level, chunk)
        _review(unit, ram, port)


@step
def _start(unit: Multicast, ram: Ram, port: int, chunk: int, far_cell: int) -> None:
    header = header_of(unit.inlets, ram, chunk)
    outgoing = unit.senders.at[port].serializer.header
    flits = split(unit.splitter, ram, outgoing, header, port, far_cell)
    buffer, cell = divmod(chunk, unit.inlets.cells)
    stride, length = unit.buffers[buffer].stride, get(ram.flits, header, wire.LENGTH)
    start_sending(unit.senders, unit.out, ram, port, flits, buffer, cell, stride, length)


@step
def _operate(
    unit: Multicast, control: Control, ram: Ram, to_serve: int, spent: int, to_admit: int
) -> None:
    """Both stages. The first goes first here, so that it cannot see this cycle's second."""
    operation = unit.operation
    admitted, port, far_cell = operation.admitted, operation.port, operation.far_cell
    started, finished = operation.started, operation.finished
    _choose(unit, ram, to_serve if port == NONE else to_serve & ~(1 << port), spent, to_admit)
    if admitted != NONE:
        _admit(unit, control, ram, admitted)
    if port != NONE and started != NONE:
        _start(unit, ram, port, started, far_cell)
    if port != NONE and finished != NONE:
        ram.tables[unit.copies + finished] -= 1
        if ram.tables[unit.copies + finished] == 0:
            _free(unit, ram, finished)


@step
def _take_credits(unit: Multicast, control: Control, ram: Ram) -> None:
    for port in range(unit.splitter.degree):
        pool = unit.far_cells[port]
        if has(control.credit_reset, port):
            for cell in range(pool.cells):
                give_back(pool, ram.tables, cell)
        elif has(unit.credits_in.valid, port):
            give_back(pool, ram.tables, unit.credits_in.cell[port])
        else:
            continue
        _review(unit, ram, port)


@hot
def step_multicast(unit: Multicast, control: Control, ram: Ram, cycle: int) -> None:
    spent, to_admit = unit.senders.spent, unit.inlets.waiting
    to_serve = (unit.startable | spent) & ~unit.senders.busy
    unit.credits_out.valid = 0
    step_senders(unit.senders, unit.out, unit.buffers, ram, cycle)
    step_inlets(unit.inlets, unit.into, unit.buffers, control, ram)
    if to_serve or to_admit or unit.operation.admitted != NONE or unit.operation.port != NONE:
        _operate(unit, control, ram, to_serve, spent, to_admit)
    if unit.credits_in.valid or control.credit_reset:
        _take_credits(unit, control, ram)
