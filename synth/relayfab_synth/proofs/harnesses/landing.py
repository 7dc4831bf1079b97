"""The cells that operands land in, with any flits at all, garbled packets included."""

from amaranth import Cat, Mux, Signal

from relayfab_hw.logic import one_hot, select
from relayfab_hw.relay.combine.landing import Landing
from relayfab_hw.relay.parts.fifo import Fifo
from relayfab_synth.proofs.harness import Harness
from relayfab_synth.proofs.harnesses.memories import one_bank
from relayfab_synth.proofs.harnesses.stand_ins import plain_fifo

_FLIT_BITS = 64
"""So that a header takes two flits."""


def landing(*, cells: int, cell_flits: int, levels: int) -> Harness:
    """Any job may reserve a cell that is on offer, and vacate it once its operand has landed."""
    geometry = one_bank(flit_bits=_FLIT_BITS, cells=cells, cell_flits=cell_flits)
    unit = Landing(geometry, cells=cells, levels=levels, batches=1, job_bits=1, partial_bits=16)
    h, write, arrival = Harness(unit, stand_ins={Fifo: plain_fifo}), unit.write, unit.arrival
    h.drive_freely(unit, "flits", "ask", "arrival", "epoch", "job")
    unasked, awaited, announced = (
        Signal(cells, name=name) for name in ("unasked", "awaited", "announced")
    )
    asks = one_hot(unit.ask.valid & unit.ask.ready, unit.ask.p.cell, cells)
    announces = one_hot(arrival.valid & arrival.ready, arrival.p.cell, cells)
    h.m.d.comb += [
        unit.level.eq(h.within("any_level", 0, levels - 1)),
        unit.sought_level.eq(unit.level),
        unit.length.eq(h.within("any_length", 1, cell_flits)),
        unit.reserve.eq(h.free("reserves") & unit.has_cell),
        unit.landing.eq(h.within("any_landing", 0, cells - 1)),
        unit.land.eq(h.free("lands") & (announced | announces).bit_select(unit.landing, 1)),
        unit.vacated.eq(h.within("any_vacated", 0, cells - 1)),
        unit.vacate.eq(h.free("vacates") & unit.landed.bit_select(unit.vacated, 1)),
    ]
    reserved = one_hot(unit.reserve, unit.next_cell, cells)
    h.m.d.sync += [
        unasked.eq(unasked & ~asks | reserved),
        awaited.eq(awaited & ~announces | asks),
        announced.eq((announced | announces) & ~one_hot(unit.land, unit.landing, cells)),
    ]
    writes = one_hot(write.valid, write.address, cells * cell_flits)
    whole, jobs = [], []
    for cell in range(cells):
        lacking = Signal(cell_flits, name=f"lacking_{cell}")
        here, asked = (
            writes.word_select(cell, cell_flits),
            Cat(unit.length > n for n in range(cell_flits)),
        )
        h.m.d.sync += lacking.eq(Mux(reserved[cell], asked, lacking & ~here))
        h.claim(f"overflow_written_only_if_awaited_{cell}", awaited[cell], when=here.any())
        whole.append(lacking == 0)
        jobs.append(h.kept(f"job_{cell}", unit.job, reserved[cell]))
    h.claim(
        "overflow_reserved_once", (reserved & (unasked | awaited | announced | unit.landed)) == 0
    )
    h.claim("operands_landed_whole", ((announced | unit.landed) & (awaited | ~Cat(whole))) == 0)
    for name, offer, due in (("asked", unit.ask, unasked), ("announced", arrival, awaited)):
        for_its_job = due.bit_select(offer.p.cell, 1) & (select(offer.p.cell, jobs) == offer.p.job)
        h.claim(f"operands_{name}_once_for_their_job", for_its_job, when=offer.valid)
    h.goal(unit.landed.all() & h.ever("refused", unit.malformed))
    return h
