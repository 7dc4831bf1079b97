"""One of the pool of reducers, with the reader that feeds it and the cells that take its sums."""

from relayfab_model.kernel.bits import lowest, population
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.combine.collector import (
    Collector,
    job_length,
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
from relayfab_model.relay.parts.buffer import Buffer
from relayfab_model.relay.parts.cell_pool import CellPool, build_cell_pool, take_cell
from relayfab_model.relay.parts.ram import Ram, RamPlan, copy_flits
from relayfab_model.relay.parts.reader import (
    Reader,
    build_reader,
    front,
    start_reading,
    step_reader,
)
from relayfab_model.spec.parameters import RelayParameters


class Station(Record):
    buffer: int
    job: int
    unread: int
    """Ports whose operand has not been started."""
    unsummed: int
    """How many operands have not wholly entered the reducer."""
    sum_cell: int
    sum_address: int
    reader: Reader
    reducer: Reducer
    pool: CellPool


def build_station(
    station: Station, plan: RamPlan, parameters: RelayParameters, buffer: int
) -> None:
    station.buffer = buffer
    build_reader(station.reader, plan, parameters.memory_latency)
    build_cell_pool(station.pool, plan, cells=parameters.sum_cells, levels=1)
    build_reducer(
        station.reducer,
        plan,
        chunk_flits=parameters.chunk_flits,
        adder_latency=parameters.adder_latency,
        partial_bits=parameters.partial_bits,
    )


@step
def start_sum(station: Station, collector: Collector, ram: Ram, job: int, stride: int) -> None:
    station.job = job
    station.unread = operand_ports(collector, ram, job)
    station.unsummed = population(station.unread)
    station.sum_cell = take_cell(station.pool, ram.tables, 0)
    station.sum_address = station.sum_cell * stride


@step
def read_next_operand(station: Station, collector: Collector, ram: Ram, stride: int) -> None:
    """The host's operand first, then the children's by port."""
    degree = collector.splitter.degree
    local = station.unread >> degree << degree
    port = lowest(local if local else station.unread)
    station.unread &= ~(1 << port)
    cell = operand_cell(collector, ram, station.job, port)
    start_reading(station.reader, port, cell, stride, job_length(collector, ram, station.job))


@hot
def step_station(station: Station, buffers: list[Buffer], ram: Ram, cycle: int) -> int:
    """Returns 1 in the cycle that stores the last flit of the sum."""
    reader, reducer = station.reader, station.reducer
    finished = 0
    if sum_valid(reducer):
        if ram.payloads:
            to = buffers[station.buffer].flits + station.sum_address * ram.flit_words
            copy_flits(ram, to, sum_data(reducer, ram), 1)
        station.sum_address += 1
        finished = sum_last(reducer)
    taken = int(reader.queued > 0 and operand_ready(reducer, 1))
    last = reader.lasts & 1
    step_reducer(reducer, ram, taken, front(reader, ram), last, int(station.unsummed == 1), 1)
    station.unsummed -= taken & last
    step_reader(reader, buffers, ram, taken, cycle)
    return finished
