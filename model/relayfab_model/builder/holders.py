"""Turns a token's expert ids into the rows of the nodes that hold them."""

from relayfab_model.builder.tables import EXPERT, Tables, read
from relayfab_model.kernel.bits import has
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.ram import Ram, RamPlan
from relayfab_model.spec import tree_builder as spec

_ANSWER_CYCLES = 2
"""From taking a token until the first slot's answer, and from the last's until a holder."""


class Holders(Record):
    firsts: int
    counts: int
    """Addresses of each slot's first row of holders, and of their number."""

    is_busy: int
    age: int
    unknown_slots: int
    left: int
    """The holders still to give. A token without experts gives one."""
    is_giving: int


def build_holders(unit: Holders, plan: RamPlan, slots: int) -> None:
    unit.firsts, unit.counts = plan.table(slots), plan.table(slots)


@hot
def has_holder(unit: Holders, slots: int) -> bool:
    return unit.is_busy != 0 and unit.age >= 2 * _ANSWER_CYCLES + slots - 1


@hot
def is_unknown(unit: Holders, slots: int) -> bool:
    slot = unit.age - _ANSWER_CYCLES
    return unit.is_busy != 0 and 0 <= slot < slots and has(unit.unknown_slots, slot) != 0


@hot
def step_holders(unit: Holders, starts: bool) -> None:
    """Once the grower `starts` on a token, it takes a holder in every cycle."""
    unit.age += 1
    if starts or unit.is_giving:
        unit.left -= 1
        unit.is_busy = unit.is_giving = unit.left > 0


@step
def look_up(unit: Holders, tables: Tables, ram: Ram, experts: int) -> None:
    """After `step_holders`."""
    words = ram.tables
    unit.is_busy = unit.age = 1
    unit.unknown_slots = unit.left = 0
    for slot in range(tables.slots):
        expert, count = int(ram.flits[experts + slot]), 0
        if expert < tables.experts:
            count = read(tables, words, EXPERT, expert, 0, spec.EXPERT_HOLDERS)
            words[unit.firsts + slot] = read(tables, words, EXPERT, expert, 0, spec.EXPERT_FIRST)
        words[unit.counts + slot] = count
        unit.left += count
        if not count and expert != spec.EMPTY_SLOT:
            unit.unknown_slots |= 1 << slot
