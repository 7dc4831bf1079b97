"""What travels on the line: items, and the fields of a trailer."""

from typing import Any

from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.ram import RamPlan
from relayfab_model.spec import link
from relayfab_model.spec.link import NUMBER_BITS, PIGGYBACK_BITS, PIGGYBACK_SPACING, FrameShape

NUMBER_ONES = (1 << NUMBER_BITS) - 1
ROUND = NUMBER_BITS
EXPECTED = ROUND + 1
ASKED = EXPECTED + NUMBER_BITS
PHASE = ASKED + 1
IDENTITY = PHASE + link.PHASE_BITS
"""A status is one integer, as on the line. Its number comes first, and these are its offsets."""
STATUS_BITS = link.TAGS_OFFSET - link.MARKER_BITS


class Item(Record):
    flit: int
    """An address in `ram.flits`."""
    tag: int
    piggyback: int
    status: int


class Shape(Record):
    slots: int
    words: int
    piggybacks: int
    blank: int
    """The address of a flit that stays zero."""


def build_shape(shape: Shape, plan: RamPlan, frame: FrameShape) -> None:
    shape.slots, shape.words, shape.piggybacks = frame.slots, frame.words, frame.piggybacks
    shape.blank = plan.flits(1)


@hot
def copy_item(to: Item, item: Item) -> None:
    to.flit, to.tag, to.piggyback, to.status = item.flit, item.tag, item.piggyback, item.status


@hot
def with_number(status: int, number: int) -> int:
    return status & ~NUMBER_ONES | number & NUMBER_ONES


@hot
def tag_offset(slot: int) -> int:
    return link.TAGS_OFFSET + slot * link.TAG_BITS


@hot
def piggyback_offset(shape: Shape, number: int) -> int:
    """Of this item's place in the trailer, or 0 if it has none."""
    if number & PIGGYBACK_SPACING - 1 or not shape.piggybacks:
        return 0
    place = number // PIGGYBACK_SPACING & shape.piggybacks - 1
    return tag_offset(shape.slots) + place * PIGGYBACK_BITS


@step
def field(flits: Any, at: int, offset: int, bits: int) -> int:
    value, word, have = (
        int(flits[at + (offset >> 4)]) >> (offset & 15),
        offset >> 4,
        16 - offset % 16,
    )
    while have < bits:
        word += 1
        value |= int(flits[at + word]) << have
        have += 16
    return value & (1 << bits) - 1


@step
def set_field(flits: Any, at: int, offset: int, bits: int, value: int) -> None:
    while bits > 0:
        word, shift = at + (offset >> 4), offset & 15
        taken = min(bits, 16 - shift)
        mask = (1 << taken) - 1 << shift
        flits[word] = int(flits[word]) & ~mask | value << shift & mask
        offset, bits, value = offset + taken, bits - taken, value >> taken
