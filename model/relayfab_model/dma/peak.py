"""Finds the busiest link's load in the rounds' sums. The RTL is late, but never too late."""

from relayfab_model.dma.gearbox import gives_last
from relayfab_model.dma.layouts import Place
from relayfab_model.dma.planner import Planner, hears_row
from relayfab_model.dma.queue import Now
from relayfab_model.kernel.jit import hot
from relayfab_model.kernel.record import Record


class Peak(Record):
    totals: int
    node: int
    has_totals: int
    peak: int


@hot
def step_peak(unit: Peak, now: Now, start: int, lent: int, place: Place, planner: Planner) -> None:
    if not lent and hears_row(planner, 0):
        ram, degree = now.ram, now.sizes.degree
        for port in range(degree if unit.node != place.nodes else 0):
            at = unit.totals + unit.node * degree + port
            total = int(ram.tables[at]) * unit.has_totals + int(
                ram.flits[planner.to_rows.held + port]
            )
            ram.tables[at] = total & (1 << now.sizes.peak_bits) - 1
            unit.peak = max(unit.peak, int(ram.tables[at]))
        unit.node = min(unit.node + 1, place.nodes)
        if gives_last(planner.to_rows):
            unit.node, unit.has_totals = 0, 1
    if start:
        unit.has_totals = unit.peak = 0
