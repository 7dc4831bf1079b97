"""The framer and the deframer, with their resets and their crossings to the core."""

from typing import Any

from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.link import crossing
from relayfab_model.link.crossing import CrossingQueue, Synchronizer, step_queue, synchronize
from relayfab_model.link.deframer import (
    Deframer,
    build_deframer,
    release,
    reset_deframer,
    step_deframer,
)
from relayfab_model.link.frame import Item, Shape, build_shape, copy_item
from relayfab_model.link.framer import Framer, build_framer, reset_framer, step_framer
from relayfab_model.relay.parts.ram import Ram, RamPlan
from relayfab_model.spec.link import FrameShape


class LineSide(Record):
    """With equal clocks the two directions are reset together, so one handshake serves both."""

    frame: Shape
    reset_asked: int
    reset: Synchronizer
    answer: Synchronizer
    outgoing: CrossingQueue
    framer: Framer
    deframer: Deframer
    incoming: CrossingQueue
    heard: Item
    heard_valid: int
    locked: Synchronizer
    bad_frame_toggle: int
    bad_frame: Synchronizer
    bad_frame_before: int


def build_line_side(line: LineSide, plan: RamPlan, shape: FrameShape) -> None:
    """In reset, which its first step applies to the framer and the deframer."""
    build_shape(line.frame, plan, shape)
    build_framer(line.framer, plan, shape)
    build_deframer(line.deframer, plan, shape)
    line.reset_asked = line.reset.meta = line.reset.settled = 1
    line.deframer.slot = shape.slots


@hot
def awake(line: LineSide) -> int:
    return int(not (line.reset_asked or line.answer.settled))


@step
def step_line_side(line: LineSide, ram: Ram, sent: int, reset: int, light: Any, at: int) -> None:
    """If an item is `sent`, it is already at the back of the outgoing queue."""
    in_reset, answered = line.reset.settled, line.answer.settled
    _receive(line, ram, reset, light, at)
    framer, queue = line.framer, line.outgoing
    taken = 0
    if in_reset:
        reset_framer(framer, ram, line.frame)
    else:
        valid = crossing.has_item(queue)
        taken = step_framer(framer, ram, line.frame, crossing.front(queue), valid)
    step_queue(queue, sent, taken, answered, in_reset)
    synchronize(line.answer, in_reset, reset)
    synchronize(line.reset, line.reset_asked, 0)
    line.reset_asked = int(reset or (line.reset_asked and not answered))


@hot
def _receive(line: LineSide, ram: Ram, reset: int, light: Any, at: int) -> None:
    """The core takes an item in every cycle, so the queue never fills."""
    deframer, queue, in_reset, asleep = (
        line.deframer,
        line.incoming,
        line.reset.settled,
        1 - awake(line),
    )
    arriving = crossing.has_item(queue)
    line.heard_valid = int(arriving and not (asleep or reset))
    if line.heard_valid:
        copy_item(line.heard, crossing.front(queue))
    elif reset:
        line.heard.status = 0
    step_queue(
        queue, release(deframer, ram, line.frame, crossing.back(queue)), arriving, in_reset, asleep
    )
    synchronize(line.locked, deframer.locked, asleep)
    line.bad_frame_before = 0 if asleep else line.bad_frame.settled
    synchronize(line.bad_frame, line.bad_frame_toggle, asleep)
    if in_reset:
        line.bad_frame_toggle = 0
        reset_deframer(deframer, line.frame)
    else:
        line.bad_frame_toggle ^= deframer.bad_frame
        step_deframer(deframer, ram, line.frame, light, at)
