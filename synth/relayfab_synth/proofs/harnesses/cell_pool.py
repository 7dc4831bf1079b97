"""The pool that counts a link's credits, with any takes and any returns."""

from amaranth import Cat, Mux, Signal

from relayfab_hw.logic import one_hot, total
from relayfab_hw.relay.parts.cell_pool import CellPool
from relayfab_synth.proofs.harness import Harness


def cell_pool(*, cells: int, levels: int, headroom: int, batches: int) -> Harness:
    unit = CellPool(cells=cells, levels=levels, headroom=headroom, batches=batches)
    h, lent = Harness(unit), Signal(cells, name="lent")
    h.drive_freely(unit, "give_back", "clear")
    h.m.d.comb += [
        unit.level.eq(h.within("any_level", 0, levels - 1)),
        unit.take.eq(h.free("wants") & unit.available.bit_select(unit.level, 1)),
        unit.given.eq(h.within("any_given", 0, cells - 1)),
    ]
    taken, given = one_hot(unit.take, unit.cell, cells), one_hot(unit.give_back, unit.given, cells)
    h.m.d.sync += lent.eq(Mux(unit.clear, 0, lent & ~given | taken))

    h.claim("credits_lent_once", (~lent).bit_select(unit.cell, 1), when=unit.take)
    its_own = (unit.cell == unit.level) | (unit.cell >= levels)
    h.claim("credits_reserved_by_level", its_own, when=unit.take)
    shared = total(~lent[levels:])
    due = Cat(~lent[level] | (shared > headroom >> level // batches) for level in range(levels))
    h.claim("credits_none_lost", unit.available == due)
    h.goal(h.ever("emptied", lent.all()) & (lent == 0) & ~h.ever("cleared", unit.clear))
    return h
