"""Gives the relay each flit and credit once and in order, and asks again for what was lost."""

from relayfab_model.kernel.jit import hot
from relayfab_model.kernel.record import Record
from relayfab_model.link.frame import NUMBER_ONES, ROUND, Item
from relayfab_model.optical.port_map import Word
from relayfab_model.relay.parts.ram import Ram
from relayfab_model.spec.link import TAG_CREDIT, TAG_EMPTY
from relayfab_model.spec.wire import CELL

_CELL_ONES = CELL.largest


class Sequencer(Record):
    expected: int
    asked: int


@hot
def step_sequencer(
    unit: Sequencer, ram: Ram, rx: Word, item: Item, trusted: int, reset: int
) -> None:
    rx.channel = rx.last = rx.flit = rx.credit_valid = rx.credit_cell = 0
    if reset:
        unit.expected = unit.asked = 0
    elif trusted and item.status >> ROUND & 1 == unit.asked:
        if item.status & NUMBER_ONES != unit.expected:
            unit.asked ^= 1
        elif item.tag != TAG_EMPTY:
            unit.expected = unit.expected + 1 & NUMBER_ONES
            if item.tag == TAG_CREDIT:
                rx.credit_valid, rx.credit_cell = 1, int(ram.flits[item.flit]) & _CELL_ONES
            else:
                rx.flit, rx.last, rx.channel = item.flit, item.tag & 1, item.tag >> 1
                rx.credit_valid, rx.credit_cell = item.piggyback & 1, item.piggyback >> 1
