"""Numbers a relay's flits and credits, and keeps each until the far end has it."""

from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.link.frame import ASKED, EXPECTED, NUMBER_ONES, Item, Shape, piggyback_offset
from relayfab_model.optical.port_map import Word
from relayfab_model.relay.parts.fifo import Fifo, build_fifo, pop, push
from relayfab_model.relay.parts.ram import Ram, RamPlan, copy_flits
from relayfab_model.spec import link
from relayfab_model.spec.link import TAG_BITS, TAG_CREDIT, TAG_EMPTY, LinkParameters

_PAUSE_ONES, _TAG_ONES = (1 << link.PAUSE_BITS) - 1, (1 << TAG_BITS) - 1


class ReplayBuffer(Record):
    """An item on its way to the line is an address in `kept`, which outlives it."""

    link_ready: int
    replayed: int
    offering: int
    offered: Item
    """Its status is only the number and the round."""
    depth: int
    coming: int
    kept: int
    kept_tags: int
    """In `ram.tables`: each tag, with its piggyback above it."""
    written: int
    sent: int
    arrived: int
    current: int
    until_pause: int
    until_gap: int
    credits: Fifo
    credit_valid: int
    credit: int
    """The oldest, which has left `credits`."""


def build_replay_buffer(unit: ReplayBuffer, plan: RamPlan, parameters: LinkParameters) -> None:
    unit.depth, unit.coming = parameters.replay_flits, parameters.coming_flits
    unit.kept, unit.kept_tags = plan.flits(unit.depth), plan.table(unit.depth)
    build_fifo(unit.credits, plan, parameters.cells)


@hot
def reset_replay_buffer(unit: ReplayBuffer) -> None:
    unit.link_ready = unit.replayed = unit.offering = unit.offered.tag = unit.offered.status = 0
    unit.written = unit.sent = unit.arrived = unit.current = unit.until_pause = unit.until_gap = 0
    unit.credits.count = unit.credit_valid = 0


@step
def step_replay_buffer(
    unit: ReplayBuffer,
    ram: Ram,
    shape: Shape,
    tx: Word,
    joined: int,
    taken: int,
    trusted: int,
    answer: int,
) -> None:
    has_unsent, offered = unit.sent != unit.written, unit.offered
    _admit(unit, ram, shape, tx, joined)
    if taken or not unit.offering:
        unit.offering = int(has_unsent and unit.until_pause != 0)
        offered.tag, offered.status = TAG_EMPTY, unit.sent | unit.current << link.NUMBER_BITS
        if unit.offering:
            index = unit.sent & unit.depth - 1
            entry = int(ram.tables[unit.kept_tags + index])
            offered.flit = unit.kept + index * ram.flit_words
            offered.tag, offered.piggyback = entry & _TAG_ONES, entry >> TAG_BITS
            unit.sent = unit.sent + 1 & NUMBER_ONES
    unit.until_pause, unit.replayed = unit.until_pause - 1 & _PAUSE_ONES, 0
    if trusted:
        unit.arrived = answer >> EXPECTED & NUMBER_ONES
        if answer >> ASKED & 1 != unit.current:
            unit.current, unit.sent, unit.replayed = 1 - unit.current, unit.arrived, 1


@hot
def _admit(unit: ReplayBuffer, ram: Ram, shape: Shape, tx: Word, joined: int) -> None:
    room = joined and unit.written - unit.arrived & NUMBER_ONES < unit.depth - unit.coming
    flit, waiting = joined and tx.channel != 0, unit.credit_valid
    if shape.piggybacks:
        urgent = unit.credits.count + waiting > link.PATIENT_CREDITS
    else:
        urgent = bool(waiting and flit)
    asks = urgent and unit.until_gap == 0
    unit.until_gap = unit.coming - 1 if asks else max(unit.until_gap - 1, 0)
    unsent = unit.written - unit.sent & NUMBER_ONES
    unit.link_ready = int(room and not asks and unsent <= unit.coming)

    if flit or (room and waiting and (urgent or not (unsent and shape.piggybacks))):
        index = unit.written & unit.depth - 1
        data, entry = unit.kept + index * ram.flit_words, TAG_CREDIT
        copy_flits(ram, data, tx.flit if flit else shape.blank, 1)
        if flit:
            entry = tx.last | tx.channel << 1
            if waiting and piggyback_offset(shape, unit.written):
                entry, waiting = entry | (1 | unit.credit << 1) << TAG_BITS, 0
        else:
            ram.flits[data], waiting = unit.credit, 0
        ram.tables[unit.kept_tags + index] = entry
        unit.written = unit.written + 1 & NUMBER_ONES

    accepts = joined and tx.credit_valid and unit.credits.count < unit.credits.capacity
    if unit.credits.count and not waiting:
        unit.credit, waiting = pop(unit.credits, ram.tables), 1
    if accepts:
        push(unit.credits, ram.tables, tx.credit_cell)
    unit.credit_valid = waiting
