"""The answers that wait for one port, with jobs that finish in any order."""

from amaranth import Cat, Mux, Signal

from relayfab_hw.logic import delayed, named, one_hot, select
from relayfab_hw.relay.combine.outbox import Outbox
from relayfab_hw.relay.parts.header import get
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import SHALLOW_TURN
from relayfab_synth.proofs.harness import Harness
from relayfab_synth.proofs.harnesses.memories import one_bank
from relayfab_synth.proofs.harnesses.packets import header, tag_of

_LATENCY = 2
"""From choosing a job to `ordering`."""


def outbox(*, slots: int) -> Harness:
    """Two depths. A job arrives in any free slot, and finishes at any later time."""
    unit = Outbox(one_bank(flit_bits=32, cells=2, cell_flits=1), levels=2, slots=slots)
    h = Harness(unit)
    running, finished, deep = (Signal(slots, name=name) for name in ("running", "finished", "deep"))
    h.drive_freely(unit, "level", "answer", "sender_busy")
    h.m.d.comb += [
        unit.new_slot.eq(h.within("any_new", 0, slots - 1)),
        unit.new_header.eq(header(cell=unit.new_slot, token=h.free("any_tag"))),
        unit.arrives.eq(h.free("arrives") & ~(running | finished).bit_select(unit.new_slot, 1)),
        unit.finished_slot.eq(h.within("any_finished", 0, slots - 1)),
        unit.finished.eq(h.free("finishes") & running.bit_select(unit.finished_slot, 1)),
    ]
    slot = get(unit.header, wire.CELL)
    arrives = named(h.m, "arriving", one_hot(unit.arrives, unit.new_slot, slots))
    finishes = named(h.m, "finishing", one_hot(unit.finished, unit.finished_slot, slots))
    leaves = named(h.m, "leaving", one_hot(unit.ordering, slot, slots))
    h.m.d.sync += [
        running.eq(running & ~finishes | arrives),
        finished.eq(finished & ~leaves | finishes),
        deep.eq(deep & ~leaves | Mux(unit.level, finishes, 0)),
    ]
    tags = [h.kept(f"tag_{n}", tag_of(unit.new_header, 1), arrives[n]) for n in range(slots)]
    places = [h.kept(f"place_{n}", unit.answer, finishes[n]) for n in range(slots)]
    its_own = Cat(tag_of(unit.header, 1), unit.place) == Cat(
        select(slot, tags), select(slot, places)
    )
    h.claim("order_once_finished", finished.bit_select(slot, 1), when=unit.ordering)
    h.claim("order_own_header_and_body", its_own, when=unit.ordering)
    deep_waited = delayed(h.m, "deep_waited", deep.any(), _LATENCY)
    shallow_waited = delayed(h.m, "shallow_waited", (finished & ~deep).any(), _LATENCY)
    sent = Signal(range(SHALLOW_TURN), name="sent")
    h.m.d.sync += sent.eq(sent + unit.ordering)
    in_turn, is_deep = sent == SHALLOW_TURN - 1, (leaves & deep).any()
    h.claim("order_deepest_first", is_deep, when=unit.ordering & deep_waited & ~in_turn)
    h.claim("order_shallowest_in_turn", ~is_deep, when=unit.ordering & shallow_waited & in_turn)

    # A sender that was not busy stays ready only until its next order.
    idle = named(h.m, "idle", ~unit.sender_busy & ~unit.ordering)
    promised = Signal(name="promised")
    h.m.d.sync += promised.eq(idle | promised & ~unit.ordering)
    h.claim("order_finds_sender_ready", promised, when=unit.ordering)
    h.claim("order_none_left_waiting", ~h.lasted("neglected", idle & finished.any(), _LATENCY))
    h.goal(h.ever("filled", finished.all() & deep.any() & ~deep.all()) & (finished == 0))
    return h
