"""Puts items into frames."""

from relayfab_model.kernel.jit import step
from relayfab_model.kernel.record import Record
from relayfab_model.link import frame
from relayfab_model.link.coding import CRC_ONES, HISTORY_ONES, running_crc, scramble
from relayfab_model.link.frame import NUMBER_ONES, Item, Shape, set_field, with_number
from relayfab_model.relay.parts.ram import Ram, RamPlan, copy_flits
from relayfab_model.spec import link
from relayfab_model.spec.link import CRC_BITS, MARKER_BITS, TAG_BITS, FrameShape


class Stage(Record):
    flit: int
    place: int


class Framer(Record):
    """The CRC is taken a stage later than in the RTL, which the line cannot tell."""

    word: int
    place: int
    started: int
    status: int
    following: int
    used: int
    filling: int
    """The address of the trailer that gathers tags and credits."""
    closing: int
    """And of its copy, which is sent."""
    plain: Stage
    checked: Stage
    remainder: int
    history: int


def build_framer(framer: Framer, plan: RamPlan, shape: FrameShape) -> None:
    framer.word = plan.flits(1)
    framer.filling, framer.closing = (plan.flits(shape.trailer_words) for _ in range(2))


@step
def reset_framer(framer: Framer, ram: Ram, shape: Shape) -> None:
    if framer.started:
        copy_flits(ram, framer.word, shape.blank, 1)
        for word in range((shape.words - shape.slots) * ram.flit_words):
            ram.flits[framer.filling + word] = 0
    framer.place, framer.history = shape.slots, HISTORY_ONES
    framer.started = framer.status = framer.following = framer.used = framer.remainder = 0
    framer.plain.flit = framer.checked.flit = shape.blank
    framer.plain.place = framer.checked.place = 1  # neither the first word nor a trailer's


@step
def step_framer(framer: Framer, ram: Ram, shape: Shape, item: Item, valid: int) -> int:
    """Returns whether it takes the item."""
    if not (framer.started or valid):
        return 0
    _send(framer, ram, shape)
    place, plain = framer.place, framer.plain
    framer.checked.flit, framer.checked.place = plain.flit, plain.place
    framer.started, plain.place = 1, place
    framer.place = 0 if place == shape.words - 1 else place + 1
    if place < shape.slots:
        tag = _take(framer, ram, shape, item, place) if valid else 0
        set_field(ram.flits, framer.filling, frame.tag_offset(place), TAG_BITS, tag)
        plain.flit = item.flit if tag else shape.blank
        return valid
    if place == shape.slots:
        set_field(ram.flits, framer.filling, MARKER_BITS, frame.STATUS_BITS, framer.status)
        copy_flits(ram, framer.closing, framer.filling, shape.words - shape.slots)
        framer.used, framer.status = 0, with_number(framer.status, framer.following)
    plain.flit = framer.closing + (place - shape.slots) * ram.flit_words
    return 0


@step
def _send(framer: Framer, ram: Ram, shape: Shape) -> None:
    data, place, words = framer.checked.flit, framer.checked.place, ram.flit_words
    remainder = running_crc(ram.flits, data, words, framer.remainder if place else CRC_ONES)
    if place == shape.words - 1:
        set_field(ram.flits, data, 16 * words - CRC_BITS, CRC_BITS, remainder ^ CRC_ONES)
    marked = int(place == shape.slots)
    framer.history = scramble(ram.flits, framer.word, data, words, framer.history, marked)
    framer.remainder = remainder


@step
def _take(framer: Framer, ram: Ram, shape: Shape, item: Item, place: int) -> int:
    number, carries = item.status & NUMBER_ONES, int(item.tag != link.TAG_EMPTY)
    framer.following = number + carries
    if framer.used and not (item.status ^ framer.status) >> frame.ROUND & 1:
        framer.status = with_number(item.status, framer.status)
    else:
        # The far end would discard what the frame holds of an earlier round.
        for slot in range(place * framer.used):
            set_field(ram.flits, framer.filling, frame.tag_offset(slot), TAG_BITS, 0)
        framer.status, framer.used = item.status, carries
    offset = frame.piggyback_offset(shape, number)
    if carries and offset:
        set_field(ram.flits, framer.filling, offset, link.PIGGYBACK_BITS, item.piggyback)
    return item.tag
