"""Reads a batch's ids and gates, and gives them to the planner."""

from relayfab_model.dma.layouts import Shared
from relayfab_model.dma.planner import (
    BATCH_BEAT,
    NO_BEAT,
    PAIR_WORDS,
    TOKEN_BEAT,
    Planner,
    takes_beat,
)
from relayfab_model.dma.queue import (
    Now,
    Plan,
    Queue,
    build_queue,
    front_words,
    has_item,
    has_room,
    pop,
    push_command,
)
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.ram import put_word, word_at
from relayfab_model.spec.tree_builder import EMPTY_SLOT

_IDLE, _DESCRIBE, _NEXT, _IDS, _GATES, _OFFER = range(6)
_NO_EXPERT = 0xFFFF_FFFF


class Fetcher(Record):
    state: int
    unasked: int
    unfed: int
    ahead: int
    address: int
    other: int
    is_gates: int
    slot: int
    token: int
    """Its ids, and then its gates."""
    fed: int
    words: Queue


def build_fetcher(unit: Fetcher, plan: Plan) -> None:
    slots = plan.shape.relay.max_pairs
    unit.token = plan.ram.words(PAIR_WORDS * slots)
    build_queue(unit.words, plan, 2 * slots * plan.shape.rows_ahead, 2)


@hot
def _gather(unit: Fetcher, now: Now, top_k: int) -> None:
    word = word_at(now.ram, front_words(unit.words))
    pop(unit.words, now)
    if unit.state == _IDS:
        now.ram.flits[unit.token + unit.slot] = (
            EMPTY_SLOT if word == _NO_EXPERT else min(word, EMPTY_SLOT - 1)
        )
    else:
        put_word(now.ram, unit.token + now.sizes.max_pairs + 2 * unit.slot, word)
    unit.slot = (unit.slot + 1) % top_k
    unit.state += unit.slot == 0


@step
def step_fetcher(unit: Fetcher, now: Now, shared: Shared, reads: Queue, planner: Planner) -> None:
    dispatch, asked = shared.dispatch, planner.asked
    has_space = unit.is_gates != 0 or unit.ahead != now.sizes.rows_ahead
    if unit.unasked and has_space and has_room(reads, now):
        push_command(reads, now, unit.address, dispatch.top_k, 1)
        unit.address, unit.other = unit.other, unit.address + dispatch.top_k
        unit.ahead, unit.unasked = unit.ahead + 1 - unit.is_gates, unit.unasked - unit.is_gates
        unit.is_gates ^= 1
    asked.beat = NO_BEAT
    if unit.state == _IDLE:
        if shared.start:
            unit.unasked = unit.unfed = shared.batch[dispatch.tag].tokens
            unit.address, unit.other, unit.fed, unit.state = (
                dispatch.ids,
                dispatch.gates,
                0,
                _DESCRIBE,
            )
            for slot in range(now.sizes.max_pairs):
                now.ram.flits[unit.token + slot] = EMPTY_SLOT
    elif unit.state == _DESCRIBE:
        asked.beat, asked.data_at = BATCH_BEAT, dispatch.plan
        unit.state += takes_beat(planner, BATCH_BEAT)
    elif unit.state == _NEXT:
        unit.state, unit.fed = _IDS if unit.unfed else _IDLE, not unit.unfed
    elif unit.state == _OFFER:
        asked.beat, asked.data_at = TOKEN_BEAT, unit.token
        if takes_beat(planner, TOKEN_BEAT):
            unit.ahead, unit.unfed, unit.state = unit.ahead - 1, unit.unfed - 1, _NEXT
    elif has_item(unit.words, now):
        _gather(unit, now, dispatch.top_k)
