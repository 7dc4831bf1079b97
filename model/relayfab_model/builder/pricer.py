"""Sets every link's level for a round. It counts the cycles of its passes, and then does them."""

from typing import Any

from relayfab_model.builder.tables import TERMS, Tables, read, signed, unsigned
from relayfab_model.kernel.jit import step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.ram import Ram
from relayfab_model.spec import prices
from relayfab_model.spec.tree_builder import TERMS_START, TERMS_STRIDE

IDLE, BEGIN, ADD, PEAK, PASSES = range(5)
_PIPELINE_CYCLES = 6
"""What a pass takes beyond a cycle for each node."""
_DIVIDE_CYCLES = prices.MAX_SLOPE.bit_length() + 2

_added, _room, _drop = step(prices.added), step(prices.room), step(prices.drop)
_gap_shift, _slope = step(prices.gap_shift), step(prices.slope)
_shared_level, _noise = step(prices.shared_level), step(prices.noise)


class Pricer(Record):
    totals: int
    levels: int
    """Addresses of a word for each place."""

    price_step: int
    rounds_done: int
    salt: int
    """These stand while it is not `IDLE`."""

    state: int
    node: int
    left: int
    """Cycles: until the last row of sums is added, and then until the levels are set."""


@step
def _set_levels(unit: Pricer, tables: Tables, words: Any) -> None:
    degree, places, peak = tables.degree, tables.nodes * tables.degree, 0
    for place in range(places):
        if not unit.rounds_done:
            words[unit.totals + place] = 0
        peak = max(peak, unsigned(words, unit.totals + place))
    shift, slope = _gap_shift(peak), _slope(peak, unit.price_step, unit.rounds_done)
    highest = -prices.MAX_DROP
    for sets in range(2):
        for place in range(places):
            node, port = divmod(place, degree)
            level = read(tables, words, TERMS, node, port, TERMS_START)
            stride = read(tables, words, TERMS, node, port, TERMS_STRIDE)
            if stride and unit.rounds_done:
                drop = _drop(
                    _room(peak, unsigned(words, unit.totals + place), stride), shift, slope
                )
                highest = max(highest, level - drop)
                level = _shared_level(level, drop, highest)
            if sets:
                words[unit.levels + place] = level + _noise(unit.salt, node, port)


@step
def step_pricer(unit: Pricer, tables: Tables, ram: Ram, row: int, last: int, leaving: int) -> None:
    """`row` is the address of the sums on offer, or negative. Own loads may still be `leaving`."""
    words, one_pass = ram.tables, tables.nodes + _PIPELINE_CYCLES
    unit.left -= 1
    if unit.state == BEGIN:
        unit.state, unit.node, unit.left = ADD, 0, 0
        if not unit.rounds_done:
            unit.state, unit.left = PASSES, one_pass
    elif unit.state == ADD and row >= 0:
        if unit.node < tables.nodes:
            for port in range(tables.degree):
                at = unit.totals + unit.node * tables.degree + port
                stride = read(tables, words, TERMS, unit.node, port, TERMS_STRIDE)
                words[at] = signed(_added(unsigned(words, at), int(ram.flits[row + port]), stride))
            unit.node, unit.left = unit.node + 1, _PIPELINE_CYCLES
        if last:
            unit.state = PEAK
    elif unit.state == PEAK and not leaving and unit.left <= 0:
        unit.state, unit.left = PASSES, _DIVIDE_CYCLES + 2 * one_pass
    elif unit.state == PASSES and not unit.left:
        _set_levels(unit, tables, words)
        unit.state = IDLE
