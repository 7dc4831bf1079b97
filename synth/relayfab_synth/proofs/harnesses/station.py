"""A reducer with its reader, on a memory that grants reads at any time."""

from amaranth import Cat, Mux, Signal, Value
from amaranth.lib import wiring

from relayfab_hw.arith.adder import Adder
from relayfab_hw.logic import delayed, named, one_hot, select, total
from relayfab_hw.relay.combine.station import Station, sum_layout
from relayfab_hw.relay.parts.buffer import Geometry
from relayfab_hw.relay.parts.crossbar import Crossbar
from relayfab_hw.relay.parts.fifo import Fifo
from relayfab_hw.relay.parts.reader import Reader
from relayfab_synth.proofs.harness import Harness, StandIns
from relayfab_synth.proofs.harnesses.memories import MEMORY_LATENCY, one_bank
from relayfab_synth.proofs.harnesses.outlines import claim_within_outline
from relayfab_synth.proofs.harnesses.stand_ins import adder_without_carries, plain_fifo

_STAND_INS: StandIns = {Fifo: plain_fifo, Adder: adder_without_carries}


def _station(geometry: Geometry, *, sum_cells: int, adder_latency: int) -> Station:
    ports = geometry.buffers
    return Station(
        geometry,
        sum_layout(degree=ports - 1, ports=ports, cell_bits=1, job_bits=1),
        degree=ports - 1,
        sum_cells=sum_cells,
        adder_latency=adder_latency,
        partial_bits=32,
    )


def _order_sums(h: Harness, unit: Station, cells: Value, length: Value | int) -> Value:
    """Of two operands or more, none in a cell that is still on offer. High as one starts."""
    order, spent = unit.order, unit.spent
    names_a_spent_cell = (
        spent.valid
        & order.p.ports.bit_select(spent.p.buffer, 1)
        & (cells.bit_select(spent.p.buffer, 1) == spent.p.cell)
    )
    h.drive_freely(unit, "spent")
    h.m.d.comb += [
        order.p.ports.eq(h.free("any_ports", len(order.p.ports))),
        order.p.cells.eq(cells),
        order.p.length.eq(length),
        order.valid.eq(h.free("orders") & (total(order.p.ports) > 1) & ~names_a_spent_cell),
        unit.read.granted.eq(unit.read.valid & h.free("grants")),
    ]
    return named(h.m, "starts", order.valid & order.ready)


def station(*, degree: int, chunk_flits: int, adder_latency: int) -> Harness:
    """One place of each operand holds the bit of its port, and all other memory is zero."""
    ports = degree + 1
    geometry = one_bank(flit_bits=32, buffers=ports, cells=2, cell_flits=chunk_flits)
    unit = _station(geometry, sum_cells=1, adder_latency=adder_latency)
    h = Harness(unit, stand_ins=_STAND_INS, zeroed_memories=True)
    order, read, write, announcing = unit.order, unit.read, unit.write, unit.announcing
    h.drive_freely(unit, "announcing")
    starts = _order_sums(h, unit, h.free("any_cells", ports), chunk_flits)
    operands = h.kept("operands", order.p.ports, starts)
    cells = h.kept("cells", order.p.cells, starts)
    address = select(read.buffer, list(cells)) * chunk_flits + chunk_flits - 1
    value = one_hot(read.granted & (read.address == address), read.buffer, ports)

    announced = Signal(name="announced")
    place = Signal(chunk_flits + 1, init=1 << chunk_flits, name="place")  # one-hot
    h.m.d.comb += [
        order.p.job.eq(h.free("any_job")),
        read.data.eq(delayed(h.m, "read_data", value, MEMORY_LATENCY)),
        unit.vacate.eq(announced & place[-1] & h.free("vacates")),
    ]
    h.m.d.sync += [
        announced.eq(announced & ~unit.vacate | announcing.valid & announcing.ready),
        place.eq(Mux(starts, 1, Mux(write.valid, place << 1, place))),
    ]
    summed = write.data[:ports] == Mux(place[-2], operands, 0)
    h.claim("operands_each_once", summed, when=write.valid)
    h.claim("operands_before_the_sum_is_whole", write.filling == ~place[-1])
    in_place = ~place[-1] & place.bit_select(write.address, 1)
    h.claim("overflow_sum_cell", in_place, when=write.valid)
    h.claim("overflow_sum_cell_was_vacated", place[-1] & ~announced, when=starts)
    claim_within_outline(h, unit)
    h.goal(unit.vacate & operands.all())
    return h


def sum_cut_through(*, chunk_flits: int, sum_cells: int, adder_latency: int) -> Harness:
    """A reader is sent to each sum, of any length, as soon as it is announced or at any later time.
    It reads through a crossbar, while the station goes on to the next sum.
    """
    geometry = one_bank(flit_bits=32, buffers=2, cells=sum_cells, cell_flits=chunk_flits)
    unit = _station(geometry, sum_cells=sum_cells, adder_latency=adder_latency)
    crossbar = Crossbar(geometry, cells=[sum_cells], reach=[[0]], cut_through=range(1))
    reader = Reader(geometry)
    h = Harness(unit, crossbar, reader, stand_ins=_STAND_INS, zeroed_memories=True)
    write, read, announcing, spent = unit.write, reader.read, unit.announcing, reader.spent
    wiring.connect(h.m, write, crossbar.write[0])
    wiring.connect(h.m, read, crossbar.read[0])
    h.drive_freely(reader, "flits", "spent")
    length = h.within("any_length", 1, chunk_flits)
    starts = _order_sums(h, unit, Cat(0, 0), length)
    h.m.d.comb += [
        reader.order.valid.eq(announcing.valid & h.free("sends")),
        reader.order.p.place.cell.eq(announcing.p.cell),
        reader.order.p.length.eq(h.kept("length", length, starts)),
        announcing.ready.eq(reader.order.valid & reader.order.ready),
        unit.vacate.eq(spent.valid & spent.ready),
        unit.vacated.eq(spent.p.cell),
    ]
    unread = Signal(sum_cells * chunk_flits, name="unread")
    written = one_hot(write.valid, write.address, len(unread))
    h.m.d.sync += unread.eq(unread & ~one_hot(read.granted, read.address, len(unread)) | written)
    h.claim("order_read_once_written", unread.bit_select(read.address, 1), when=read.granted)
    h.claim("overflow_no_flit_overwritten", (written & unread) == 0)
    waited = h.ever("waited", read.valid & ~read.granted)
    own_cell = read.address // chunk_flits == write.frontier // chunk_flits
    h.goal(waited & h.ever("cut_through", read.granted & write.filling & own_cell) & unit.vacate)
    return h
