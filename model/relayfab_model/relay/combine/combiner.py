"""The combine half of a relay: sees when a job's operands have landed, and sends their sum back.

A lone operand goes straight to the parent's port; several go through the first free station.
"""

from typing import Annotated

from relayfab_model.kernel.bits import has, lowest, population, with_bit
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.combine.collector import (
    NONE,
    Collector,
    build_collector,
    collector_busy,
    job_length,
    operand_cell,
    operand_ports,
    step_collector,
)
from relayfab_model.relay.combine.landing import (
    LANDED,
    Landings,
    build_landings,
    notice,
    step_landings,
    vacate,
)
from relayfab_model.relay.combine.station import (
    Station,
    build_station,
    read_next_operand,
    start_sum,
    step_station,
)
from relayfab_model.relay.parts.buffer import Buffer, build_buffer
from relayfab_model.relay.parts.bus import Bus
from relayfab_model.relay.parts.cell_pool import give_back, has_cell
from relayfab_model.relay.parts.fifo import Fifo, build_fifo, pop, push
from relayfab_model.relay.parts.header import copy_fixed
from relayfab_model.relay.parts.inlet import header_of, release, step_inlets
from relayfab_model.relay.parts.ram import Ram, RamPlan
from relayfab_model.relay.parts.sender import (
    Senders,
    build_senders,
    start_sending,
    step_senders,
    take_back,
)
from relayfab_model.relay.parts.splitter import Control
from relayfab_model.spec.parameters import MAX_PORTS, MAX_REDUCERS, NOTICE_STAGES, RelayParameters

_CELL_IDS = 1024
"""Above any buffer's cells, so `buffer × _CELL_IDS + cell` names a landing or a sum cell."""
_SLOTS = 4
"""More than the notices that can be under way."""


class Notice(Record):
    """An operand has arrived, or a sum is finished."""

    job: int
    cell: int


class Stations(Record):
    """The state of each station, as masks."""

    summing: int
    finished: int
    with_cell: int
    spent: int
    between_operands: int


class Combiner(Record):
    into: Bus
    out: Bus
    ports: int
    header_flits: int
    pipelined: int
    noticed: int
    """A bit for each notice that has yet to be followed up, by its age."""
    notices: Annotated[list[Notice], _SLOTS]
    freed: int
    """If it is pipelined, the cell taken back in the cycle before, or NONE."""
    answers: int
    """For each job in an outbox, the cell to send."""
    to_send: int
    """Ports whose outbox is not empty."""
    to_sum: Fifo
    pool: Stations
    collector: Collector
    landings: Landings
    senders: Senders
    outboxes: Annotated[list[Fifo], MAX_PORTS]
    stations: Annotated[list[Station], MAX_REDUCERS]
    buffers: Annotated[list[Buffer], MAX_PORTS + MAX_REDUCERS]


def build_combiner(unit: Combiner, plan: RamPlan, parameters: RelayParameters) -> None:
    ports, cells = parameters.ports, parameters.landing_cells
    unit.ports = ports
    unit.header_flits = parameters.header.bare.flits
    unit.pipelined, unit.freed = parameters.pipelined, NONE
    unit.answers = plan.table(ports * cells)
    unit.pool.with_cell = (1 << parameters.reducers) - 1
    build_fifo(unit.to_sum, plan, ports * cells)
    build_collector(unit.collector, plan, parameters)
    build_landings(unit.landings, unit.into, plan, parameters)
    build_senders(unit.senders, plan, parameters, unit.header_flits)
    for outbox in unit.outboxes[:ports]:
        build_fifo(outbox, plan, cells)
    for index in range(parameters.reducers):
        build_station(unit.stations[index], plan, parameters, ports + index)
    for index in range(ports + parameters.reducers):
        build_buffer(
            unit.buffers[index],
            plan,
            cells=cells if index < ports else parameters.sum_cells,
            cell_flits=parameters.chunk_flits,
            banks=parameters.banks,
        )


@step
def _review_station(unit: Combiner, ram: Ram, index: int) -> None:
    free = has_cell(unit.stations[index].pool, ram.tables, 0)
    unit.pool.with_cell = with_bit(unit.pool.with_cell, index, free)


@step
def _take_back(unit: Combiner, port: int, index: int) -> int:
    """The cell that the sender at `port`, or else station `index`, has read to its end."""
    if port != NONE:
        return take_back(unit.senders, port, _CELL_IDS)
    reader = unit.stations[index].reader
    reader.spent = 0
    unit.pool.spent &= ~(1 << index)
    return reader.buffer * _CELL_IDS + reader.cell


@step
def _free(unit: Combiner, ram: Ram, place: int) -> None:
    buffer, cell = divmod(place, _CELL_IDS)
    if buffer < unit.ports:
        vacate(unit.landings, ram, buffer, cell)
    else:
        give_back(unit.stations[buffer - unit.ports].pool, ram.tables, cell)
        _review_station(unit, ram, buffer - unit.ports)


@step
def _answer(unit: Combiner, ram: Ram, port: int) -> None:
    """Start the PARTIAL or result at the front of a port's outbox, and end its job."""
    inlets = unit.collector.inlets
    job = pop(unit.outboxes[port], ram.tables)
    unit.to_send = with_bit(unit.to_send, port, unit.outboxes[port].count)
    outgoing, flits = unit.senders.at[port].serializer.header, unit.header_flits
    header = header_of(inlets, ram, job)
    copy_fixed(ram.flits, outgoing, header, flits * ram.flit_words, job % inlets.cells)
    buffer, cell = divmod(int(ram.tables[unit.answers + job]), _CELL_IDS)
    stride, length = unit.buffers[buffer].stride, job_length(unit.collector, ram, job)
    start_sending(unit.senders, unit.out, ram, port, flits, buffer, cell, stride, length)
    release(inlets, unit.collector.into, ram, job)


@step
def _all_landed(unit: Combiner, ram: Ram, job: int, ports: int) -> bool:
    while ports:
        port = lowest(ports)
        ports &= ports - 1
        place = port * unit.landings.cells + operand_cell(unit.collector, ram, job, port)
        if ram.tables[unit.landings.states + place] != LANDED:
            return False
    return True


@step
def _follow_up(unit: Combiner, ram: Ram, news: Notice) -> None:
    job, (buffer, cell) = news.job, divmod(news.cell, _CELL_IDS)
    ports = operand_ports(unit.collector, ram, job)
    if buffer < unit.ports:
        ram.tables[unit.landings.states + buffer * unit.landings.cells + cell] = LANDED
    if buffer >= unit.ports or population(ports) == 1:
        parent = job // unit.landings.cells
        ram.tables[unit.answers + job] = news.cell
        push(unit.outboxes[parent], ram.tables, job)
        unit.to_send |= 1 << parent
    elif _all_landed(unit, ram, job, ports):
        push(unit.to_sum, ram.tables, job)


@step
def _notice(unit: Combiner, ram: Ram, finished: int, arrived: int, cycle: int) -> None:
    """One a cycle: a finished sum, else an arrived operand."""
    latency, news = 1 + NOTICE_STAGES * unit.pipelined, unit.notices[cycle % _SLOTS]
    if has(unit.noticed, latency):
        _follow_up(unit, ram, unit.notices[(cycle - latency) % _SLOTS])
    unit.noticed = (unit.noticed & (1 << latency) - 1 | int(finished | arrived != 0)) << 1
    if finished:
        station = unit.stations[lowest(finished)]
        unit.pool.finished &= ~(finished & -finished)
        news.job, news.cell = station.job, station.buffer * _CELL_IDS + station.sum_cell
    elif arrived:
        place = notice(unit.landings, ram, arrived)
        port, cell = divmod(place, unit.landings.cells)
        news.job, news.cell = ram.tables[unit.landings.owners + place], port * _CELL_IDS + cell


@step
def _give_orders(unit: Combiner, ram: Ram, to_answer: int, to_feed: int, to_start: int) -> None:
    stride = unit.buffers[0].stride
    while to_answer:
        _answer(unit, ram, lowest(to_answer))
        to_answer &= to_answer - 1
    unit.pool.between_operands &= ~to_feed
    while to_feed:
        read_next_operand(unit.stations[lowest(to_feed)], unit.collector, ram, stride)
        to_feed &= to_feed - 1
    if to_start:
        index = lowest(to_start)
        start_sum(unit.stations[index], unit.collector, ram, pop(unit.to_sum, ram.tables), stride)
        unit.pool.summing |= 1 << index
        unit.pool.between_operands |= 1 << index
        _review_station(unit, ram, index)


@hot
def _step_stations(unit: Combiner, ram: Ram, cycle: int) -> None:
    pool = unit.pool
    indices = pool.summing
    while indices:
        index = lowest(indices)
        indices &= indices - 1
        station = unit.stations[index]
        if step_station(station, unit.buffers, ram, cycle):
            pool.summing &= ~(1 << index)
            pool.finished |= 1 << index
        if station.reader.spent:
            pool.spent |= 1 << index
            pool.between_operands |= int(station.unread != 0) << index


@hot
def combiner_work(unit: Combiner) -> int:
    """Zero if it will do nothing until something arrives."""
    pool, landings, inlets = unit.pool, unit.landings, unit.collector.inlets
    sending = unit.senders.active | unit.senders.spent | unit.to_send
    summing = pool.summing | pool.finished | pool.spent | unit.to_sum.count
    noticing = landings.waiting | landings.pulsing | unit.noticed | int(unit.freed != NONE)
    collecting = inlets.pulsing | int(collector_busy(unit.collector, inlets.waiting))
    return sending | summing | noticing | collecting


@hot
def step_combiner(unit: Combiner, control: Control, ram: Ram, cycle: int) -> None:
    senders, pool, collector = unit.senders, unit.pool, unit.collector

    # What the registers say as the cycle begins. One spent cell is taken back a cycle, and a
    # reader takes no new order while it holds one, nor if it is pipelined as it gives it up.
    freed, senders_held, stations_held = NONE, senders.spent, pool.spent
    if senders.spent:
        freed = _take_back(unit, lowest(senders.spent), NONE)
    elif pool.spent:
        freed = _take_back(unit, NONE, lowest(pool.spent))
    if not unit.pipelined:
        senders_held, stations_held = senders.spent, pool.spent
    to_answer = unit.to_send & ~senders.busy & ~senders_held
    to_feed = pool.between_operands & ~stations_held
    to_start = pool.with_cell & ~pool.summing & ~pool.finished if unit.to_sum.count else 0
    finished, arrived, collects = pool.finished, unit.landings.waiting, collector.inlets.waiting

    step_senders(senders, unit.out, unit.buffers, ram, cycle)
    _step_stations(unit, ram, cycle)
    step_landings(unit.landings, unit.into, unit.buffers, control, ram)
    step_inlets(collector.inlets, collector.into, unit.buffers, control, ram, cycle)
    if collector_busy(collector, collects):
        step_collector(collector, unit.landings, control, ram, collects, cycle)
    if to_answer | to_feed | to_start:
        _give_orders(unit, ram, to_answer, to_feed, to_start)
    if finished | arrived | unit.noticed:
        _notice(unit, ram, finished, arrived, cycle)
    if unit.pipelined:
        freed, unit.freed = unit.freed, freed
    if freed != NONE:
        _free(unit, ram, freed)
