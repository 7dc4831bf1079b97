"""Finds and checks frames, and gives up their items."""

from typing import Any

from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.link import frame
from relayfab_model.link.coding import CRC_ONES, MARKER_ONES, descramble, running_crc
from relayfab_model.link.frame import Item, Shape, field, set_field, with_number
from relayfab_model.relay.parts.ram import Ram, RamPlan, copy_flits
from relayfab_model.spec import link
from relayfab_model.spec.link import CRC_BITS, MARKER_BITS, TAG_BITS, FrameShape

_ONWARD_CYCLES = 12
"""More than an item spends between a frame's end and `relay_rx`, besides its slot's wait."""


class Deframer(Record):
    """Every word is descrambled into one ring, where it stays until the relay has had it."""

    slip: int
    locked: int
    bad_frame: int
    ring: int
    ring_words: int
    newest: int
    history: int
    arrived: int
    marked: int
    dark: int
    place: int
    hunting: int
    ended: int
    this_marked: int
    last_marked: int
    remainder: int
    claimed_crc: int
    trailer: int
    """The address of the trailer that is coming in."""
    accepted: int
    """And of the last good one."""
    misses: int
    unmarked: int
    unmarked_ones: int
    start: int
    oldest: int
    slot: int
    """That is being given up: -1 while the first is fetched."""
    status: int
    unannounced: int


def build_deframer(deframer: Deframer, plan: RamPlan, shape: FrameShape) -> None:
    deframer.ring = plan.flits(shape.words + _ONWARD_CYCLES)
    deframer.ring_words = (shape.words + _ONWARD_CYCLES) * plan.flit_words
    deframer.trailer, deframer.accepted = (plan.flits(shape.trailer_words) for _ in range(2))
    deframer.unmarked_ones = (1 << shape.slip_bits) - 1


@step
def reset_deframer(unit: Deframer, shape: Shape) -> None:
    unit.slip = unit.locked = unit.bad_frame = unit.history = unit.arrived = unit.place = 0
    unit.ended = unit.this_marked = unit.last_marked = unit.misses = unit.unmarked = 0
    unit.hunting, unit.slot = 1, shape.slots


@hot
def _onward(unit: Deframer, ram: Ram, at: int) -> int:
    return 0 if at + ram.flit_words == unit.ring_words else at + ram.flit_words


@step
def release(unit: Deframer, ram: Ram, shape: Shape, item: Item) -> int:
    """Fills in this cycle's item, and returns whether there is one. It comes before the step."""
    slot, oldest = unit.slot, unit.oldest
    if slot == shape.slots:
        return 0
    unit.slot = slot + 1
    if slot < 0:
        return 0
    unit.oldest = _onward(unit, ram, oldest)
    tag = field(ram.flits, unit.accepted, frame.tag_offset(slot), TAG_BITS)
    if not (tag or unit.unannounced):
        return 0
    offset = frame.piggyback_offset(shape, unit.status)
    item.flit, item.tag, item.status = unit.ring + oldest, tag, unit.status
    item.piggyback = field(ram.flits, unit.accepted, offset, link.PIGGYBACK_BITS) if offset else 0
    if tag:
        unit.status = with_number(unit.status, unit.status + 1)
    else:
        unit.slot = shape.slots
    return 1


@step
def step_deframer(unit: Deframer, ram: Ram, shape: Shape, light: Any, at: int) -> None:
    hunting, content = unit.hunting, unit.marked | unit.dark | unit.locked
    unit.bad_frame = 0
    if unit.ended:
        _judge(unit, ram, shape)
    if unit.arrived:
        unit.hunting |= unit.dark
        unit.slip = int(not content and unit.unmarked == unit.unmarked_ones)
        unit.unmarked = 0 if content else unit.unmarked + 1 & unit.unmarked_ones
        _follow(unit, ram, shape, hunting)
    lowest = int(light[at]) | int(light[at + 1]) << 16
    unit.arrived, unit.dark = 1, int(lowest == 0)
    unit.marked = int(lowest & MARKER_ONES == link.MARKER)
    unit.newest = _onward(unit, ram, unit.newest)
    word = unit.ring + unit.newest
    unit.history = descramble(ram.flits, word, light, at, ram.flit_words, unit.history)


@step
def _follow(unit: Deframer, ram: Ram, shape: Shape, hunting: int) -> None:
    """Gives the word that has arrived its place in a frame."""
    place, word, words = unit.place, unit.ring + unit.newest, ram.flit_words
    if hunting and unit.marked and place != shape.slots:
        place, unit.this_marked, unit.last_marked = shape.slots, 1, 0
    elif place == shape.slots:
        unit.last_marked, unit.this_marked = unit.this_marked, unit.marked
    unit.ended = int(place == shape.words - 1)
    unit.place = 0 if unit.ended else place + 1
    if place == 0:
        unit.start, unit.remainder = unit.newest, CRC_ONES
    if not unit.this_marked:  # the frame is bad whatever it holds, as all are in the dark
        return
    if place >= shape.slots:
        copy = unit.trailer + (place - shape.slots) * words
        copy_flits(ram, copy, word, 1)
        word = copy
    if place == shape.slots:
        set_field(ram.flits, word, 0, MARKER_BITS, 0)
    if unit.ended:
        unit.claimed_crc = field(ram.flits, word, 16 * words - CRC_BITS, CRC_BITS)
        set_field(ram.flits, word, 16 * words - CRC_BITS, CRC_BITS, 0)
    unit.remainder = running_crc(ram.flits, word, words, unit.remainder)


@step
def _judge(unit: Deframer, ram: Ram, shape: Shape) -> None:
    good = unit.this_marked & unit.last_marked & int(unit.remainder ^ CRC_ONES == unit.claimed_crc)
    unit.hunting, unit.bad_frame = 1 - good, unit.locked & 1 - good
    if good or unit.misses == link.MISSES_TO_UNLOCK - 1:
        unit.locked, unit.misses = good, 0
    else:
        unit.misses += 1
    if good:
        unit.accepted, unit.trailer = unit.trailer, unit.accepted
        unit.status = field(ram.flits, unit.accepted, MARKER_BITS, frame.STATUS_BITS)
        unit.oldest, unit.slot, unit.unannounced = unit.start, -1, 1
        for slot in range(shape.slots):
            if field(ram.flits, unit.accepted, frame.tag_offset(slot), TAG_BITS):
                unit.unannounced = 0
                break
