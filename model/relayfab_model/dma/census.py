"""Tells every node how many pairs it is to get, by one more sum in the relays' load summers."""

from relayfab_model.dma.gearbox import gives_last, takes
from relayfab_model.dma.layouts import FENCE, Place, Shared
from relayfab_model.dma.planner import Planner, hears_row
from relayfab_model.dma.queue import Now, Plan
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.spec.tree_builder import HOME_NODE

_IDLE, _COUNT, _SUM, _WAIT, _FENCE = range(5)
_NODE_MASK = HOME_NODE.largest


class Census(Record):
    state: int
    counts: int
    nodes: int
    row: int
    lent: int
    sent: int
    heard: int
    is_heard: int
    own_count: int
    expected: int
    counted: int
    fenced: int


def build_census(unit: Census, plan: Plan) -> None:
    unit.nodes = plan.shape.builder.nodes
    unit.counts, unit.row = plan.ram.table(unit.nodes), plan.ram.words(plan.shape.relay.degree)


@hot
def _share(unit: Census, now: Now, place: Place, planner: Planner) -> None:
    ram, asked, bits = now.ram, planner.asked, now.sizes.digit_bits
    digits = min(now.sizes.degree, 32 // bits + 1)
    if unit.sent != place.nodes:
        count = int(ram.tables[unit.counts + unit.sent]) if unit.state == _SUM else 0
        for digit in range(digits):
            ram.flits[unit.row + digit] = count >> digit * bits & (1 << bits) - 1
        asked.vector_valid, asked.vector_at, asked.vector_last = (
            1,
            unit.row,
            unit.sent + 1 == place.nodes,
        )
        unit.sent += takes(planner.to_flits)
    if hears_row(planner, 1):
        if unit.heard == place.position:
            unit.own_count = 0
            for digit in range(digits):
                unit.own_count += int(ram.flits[planner.to_rows.held + digit]) << digit * bits
        unit.heard, unit.is_heard = min(unit.heard + 1, place.nodes), gives_last(planner.to_rows)


@step
def step_census(
    unit: Census, now: Now, shared: Shared, place: Place, planner: Planner, planned_all: bool
) -> None:
    tables, is_over = now.ram.tables, unit.is_heard != 0 and unit.sent == place.nodes
    planner.asked.lent, planner.asked.vector_valid, unit.fenced = unit.lent, 0, 0
    if planner.chosen:
        node = tables[now.sizes.homes + planner.chosen_replica] & _NODE_MASK
        tables[unit.counts + node] += 1
    if unit.lent:
        _share(unit, now, place, planner)
    if is_over:
        unit.sent = unit.heard = unit.is_heard = unit.lent = 0
    if unit.state == _IDLE and shared.start:
        unit.state = _COUNT
        for node in range(unit.nodes):
            tables[unit.counts + node] = 0
    elif unit.state == _COUNT and planned_all:
        unit.lent, unit.state = 1, _SUM
    elif unit.state == _SUM and is_over:
        unit.expected, unit.counted, unit.state = unit.own_count, 1, _WAIT
    elif unit.state == _WAIT and shared.phase == FENCE:
        unit.lent, unit.counted, unit.state = 1, 0, _FENCE
    elif unit.state == _FENCE and is_over:
        unit.fenced, unit.state = 1, _IDLE
