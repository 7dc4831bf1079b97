"""Counts the copies that this source has planned for each link in this round."""

from relayfab_model.builder.tables import Tables
from relayfab_model.kernel.jit import hot
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.ram import Ram
from relayfab_model.spec.rounds import MAX_LOAD


class LoadCounter(Record):
    counts: int
    """The address in `Ram.flits` of a count for each place."""

    left: int
    """The rows still to leave."""
    offers: int


@hot
def count_copy(unit: LoadCounter, ram: Ram, place: int) -> None:
    if ram.flits[unit.counts + place] < MAX_LOAD:
        ram.flits[unit.counts + place] += 1


@hot
def next_row(unit: LoadCounter, tables: Tables) -> int:
    return unit.counts + (tables.nodes - unit.left) * tables.degree


@hot
def step_counter(unit: LoadCounter, tables: Tables, send: bool, ready: int) -> None:
    if unit.offers and ready:
        unit.left -= 1
    unit.offers = unit.left > 0
    if send:
        unit.left = tables.nodes
