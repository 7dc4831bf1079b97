"""One of the pool of reducers, with the reader that feeds it and the cells that take its sums."""

from relayfab_model.kernel.bits import lowest, population
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.combine.collector import (
    Collector,
    job_field,
    operand_cell,
    operand_ports,
)
from relayfab_model.relay.combine.reducer import (
    Reducer,
    build_reducer,
    operand_ready,
    step_reducer,
    sum_data,
    sum_last,
    sum_valid,
)
from relayfab_model.relay.parts.buffer import Buffer, write_up_to
from relayfab_model.relay.parts.cell_pool import CellPool, build_cell_pool, take_cell
from relayfab_model.relay.parts.ram import Ram, RamPlan, copy_flits
from relayfab_model.relay.parts.reader import (
    Reader,
    build_reader,
    front,
    order_reading,
    step_reader,
)
from relayfab_model.relay.parts.receiver import NOWHERE
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import RelayParameters


class Station(Record):
    buffer: int
    job: int
    unread: int
    """Ports whose operand has not been ordered."""
    unsummed: int
    """How many operands have not wholly entered the reducer."""
    filling: int
    """The sum has not all been written."""
    announcing: int
    """Its final operand is next, so a sender may start on the sum, and nobody has noticed yet."""
    sum_cell: int
    reader: Reader
    reducer: Reducer
    pool: CellPool


def build_station(
    station: Station, plan: RamPlan, parameters: RelayParameters, buffer: int
) -> None:
    station.buffer = buffer
    build_reader(station.reader, plan, parameters.read_latency)
    build_cell_pool(station.pool, plan, cells=parameters.sum_cells, levels=1)
    build_reducer(
        station.reducer,
        plan,
        chunk_flits=parameters.chunk_flits,
        adder_latency=parameters.adder_latency,
        partial_bits=parameters.partial_bits,
    )


@step
def start_sum(
    station: Station, collector: Collector, sums: Buffer, ram: Ram, job: int, cycle: int
) -> None:
    station.job, station.filling = job, 1
    station.unread = operand_ports(collector, ram, job)
    station.unsummed = population(station.unread)
    station.sum_cell = take_cell(station.pool, ram.tables, 0)
    write_up_to(sums, station.sum_cell * sums.stride, cycle)


@step
def _order_next_operand(station: Station, collector: Collector, ram: Ram) -> None:
    """The host's operand first, then the children's by port."""
    degree = collector.inlets.degree
    local = station.unread >> degree << degree
    port = lowest(local if local else station.unread)
    station.unread &= ~(1 << port)
    cell = operand_cell(collector, ram, station.job, port)
    order_reading(station.reader, port, cell, job_field(collector, ram, station.job, wire.LENGTH))


@hot
def step_station(
    station: Station, collector: Collector, buffers: list[Buffer], ram: Ram, cycle: int
) -> None:
    reader, reducer, sums = station.reader, station.reducer, buffers[station.buffer]
    if sum_valid(reducer):
        if ram.payloads:
            copy_flits(ram, sums.flits + sums.unwritten * ram.flit_words, sum_data(reducer, ram), 1)
        station.filling = 1 - sum_last(reducer)
        write_up_to(sums, sums.unwritten + 1 if station.filling else NOWHERE, cycle)
    taken = int(reader.queued > 0 and operand_ready(reducer, 1))
    last, orders = reader.lasts & 1, station.unread != 0 and reader.staged_length == 0
    step_reducer(reducer, ram, taken, front(reader, ram), last, int(station.unsummed == 1), 1)
    if taken & last:
        station.unsummed -= 1
        station.announcing |= station.unsummed == 1
    step_reader(reader, buffers, ram, taken, cycle)
    if orders:
        _order_next_operand(station, collector, ram)
