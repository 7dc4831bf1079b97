"""A chunk's way through a buffer: a receiver writes it while a sender, behind a rival, reads it."""

from amaranth import Cat, Mux, Signal, Value
from amaranth.lib import wiring

from relayfab_hw.logic import named, one_hot, select
from relayfab_hw.relay.parts.buffer import Geometry
from relayfab_hw.relay.parts.bus import flit_stream
from relayfab_hw.relay.parts.crossbar import Crossbar
from relayfab_hw.relay.parts.fifo import Fifo
from relayfab_hw.relay.parts.header import get
from relayfab_hw.relay.parts.receiver import Receiver
from relayfab_hw.relay.parts.sender import Sender
from relayfab_model.spec import wire
from relayfab_synth.proofs.harness import Harness
from relayfab_synth.proofs.harnesses.outlines import claim_ready, claim_within_outline
from relayfab_synth.proofs.harnesses.packets import FLIT_BITS, Mark, Packets, header, tag_of
from relayfab_synth.proofs.harnesses.stand_ins import plain_fifo


def _feed(h: Harness, receiver: Receiver, geometry: Geometry, used: Value) -> tuple[Value, Value]:
    """Chunks, each for a cell that is not `used`: (the cell that one takes, the marked length)."""
    flits = flit_stream(FLIT_BITS).create(path=("into",))
    h.m.d.comb += [
        flits.ready.eq(1),
        receiver.valid.eq(flits.valid),
        receiver.data.eq(flits.p.data),
        receiver.last.eq(flits.p.last),
        receiver.keep.eq(1),
        receiver.cell.eq(get(receiver.header, wire.CELL)),
    ]
    sent = Packets(h, "into", flits, geometry.cell_flits)
    cell, mark = h.within("any_cell", 0, geometry.cells - 1), Mark(h, [sent])
    length = h.within("any_length", 1, geometry.cell_flits)
    sent.send(
        header(cell=cell, length=length, token=mark.offered[0]),
        when=~used.bit_select(cell, 1),
        tag=Cat(sent.marked, sent.index),
    )
    return one_hot(sent.opens, cell, geometry.cells), h.kept("marked_length", length, mark.falls)


def sender(*, cells: int, cell_flits: int, banks: int, memory_latency: int) -> Harness:
    """Each chunk is ordered once, at any time after its header has come, so it may cut through.
    The rival has precedence, and reads anywhere at any time.
    """
    shape = wire.HeaderShape(flit_bits=FLIT_BITS)
    geometry = Geometry(
        flit_bits=FLIT_BITS,
        buffers=1,
        cells=cells,
        cell_flits=cell_flits,
        banks=banks,
        memory_latency=memory_latency,
    )
    receiver, unit = Receiver(shape, geometry), Sender(shape, geometry)
    crossbar = Crossbar(geometry, cells=[cells], reach=[[0], [0]], cut_through=range(1))
    h = Harness(receiver, crossbar, unit, stand_ins={Fifo: plain_fifo}, zeroed_memories=True)
    rival, order, spent = crossbar.read[0], unit.order, unit.spent
    wiring.connect(h.m, receiver.write, crossbar.write[0])
    wiring.connect(h.m, unit.read, crossbar.read[1])

    used, unsent = Signal(cells, name="used"), Signal(cells, name="unsent")
    taken, length = _feed(h, receiver, geometry, used)
    stored = named(h.m, "stored", one_hot(receiver.opened, receiver.cell, cells))
    fields = header(length=get(receiver.header, wire.LENGTH), token=tag_of(receiver.header, 1))
    headers = [h.kept(f"header_{cell}", fields, stored[cell]) for cell in range(cells)]
    cell = h.within("ordered_cell", 0, cells - 1)
    chosen, late = named(h.m, "chosen", select(cell, headers)), h.free("header_is_late")
    follows, promised = h.kept("follows", order.valid & late), Signal(name="promised")
    may_order = (promised | ~unit.busy) & ~follows & unsent.bit_select(cell, 1)
    h.m.d.comb += [
        rival.valid.eq(h.free("rival_reads")),
        rival.address.eq(h.within("rival_address", 0, cells * cell_flits - 1)),
        order.p.place.cell.eq(cell),
        order.p.length.eq(get(chosen, wire.LENGTH)),
        order.valid.eq(h.free("orders") & may_order),
        unit.header.valid.eq(follows | order.valid & ~late),
        unit.header.payload.eq(Mux(follows, h.kept("late_header", chosen, order.valid), chosen)),
        spent.ready.eq(h.free("takes_back")),
    ]
    got, owed = Packets(h, "out", unit.flits, cell_flits), Signal(name="owed")
    copy = got.opens & tag_of(unit.flits.p.data, 1)
    h.m.d.sync += [
        promised.eq((promised | ~unit.busy) & ~order.valid & ~follows),
        used.eq(used & ~one_hot(spent.valid & spent.ready, spent.p.cell, cells) | taken),
        unsent.eq(unsent & ~one_hot(order.valid, cell, cells) | stored),
        owed.eq(owed & ~copy | order.valid & tag_of(chosen, 1)),
    ]
    claim_ready(h, unit)
    got.take()
    got.claim_flits_in_order(length)
    h.claim("order_once", owed, when=copy)
    claim_within_outline(h, unit)
    caught_up = h.ever("caught_up", unit.read.valid & ~unit.read.granted & ~rival.valid)
    h.goal(h.claim_handshake("out", unit.flits) & got.ends & got.marked & caught_up)
    return h
