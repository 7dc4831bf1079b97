"""A framer and a deframer, as the lossy line that the link adapter's cores are proved on."""

from enum import IntEnum

from amaranth import Cat, Module, Mux, Signal, Value

from relayfab_hw.link.coding import Crc, Descrambler, Scrambler
from relayfab_hw.link.deframer import Deframer
from relayfab_hw.link.frame import STATUS, may_piggyback, trailer_layout
from relayfab_hw.link.framer import Framer
from relayfab_hw.logic import delayed, named
from relayfab_model.spec.link import (
    MARKER,
    MARKER_BITS,
    NUMBER_BITS,
    TAG_EMPTY,
    FrameShape,
)
from relayfab_synth.proofs.harness import Harness, StandIns


class _Age(IntEnum):
    """Of an item, beside the marked one. Both its data and its status say this."""

    EARLIER = 0
    MARKED = 1
    LATER = 2


def _unscrambled(h: Harness, m: Module, unit: Scrambler) -> None:
    start = Mux(unit.marked, MARKER, unit.word[:MARKER_BITS])
    m.d.comb += unit.scrambled.eq(Cat(start, unit.word[MARKER_BITS:]))


def _undescrambled(h: Harness, m: Module, unit: Descrambler) -> None:
    m.d.comb += unit.plain.eq(unit.word)


def _join(h: Harness, framer: Framer, deframer: Deframer, is_whole: Signal) -> Value:
    """A line that may change any word to any other. Returns that it does.

    Drives `is_whole`: the words since the deframer's first were exactly those of one frame.
    """
    changes, junk = h.free("changes"), h.free("junk", len(framer.word))
    h.m.d.comb += [
        framer.word_taken.eq(1),
        deframer.word_valid.eq(1),
        deframer.word.eq(Mux(changes, junk, framer.word)),
    ]
    # Each of these keeps pace with a word, as far as the deframer's CRC.
    first = delayed(h.m, "first", h.probe(Framer, "plain_first", 1), 3)
    last = delayed(h.m, "last", h.probe(Framer, "plain_last", 1), 3)
    sound, intact = h.kept("sound", ~changes), Signal(name="intact")
    stays_intact = sound & Mux(h.probe(Deframer, "at_start", 1), first, intact & ~first)
    h.m.d.sync += [intact.eq(stays_intact), is_whole.eq(stays_intact & last)]
    return changes


def _send(h: Harness, framer: Framer) -> tuple[Value, Value]:
    """A core, whose numbers rise in a round. Returns (it sends the marked item, it has)."""
    item, sends = framer.item.payload, framer.item.valid & framer.item.ready
    following, round_ = Signal(NUMBER_BITS, name="following"), Signal(name="round")
    goes_back = h.free("goes_back")
    number = named(h.m, "number", Mux(goes_back, h.free("resent", NUMBER_BITS), following))
    marks, began = Signal(name="marks"), h.ever("began", framer.word_taken)
    marked = h.ever("marked", marks)
    age = Mux(marked, _Age.LATER, Mux(marks, _Age.MARKED, _Age.EARLIER))
    h.m.d.comb += [
        marks.eq(sends & h.free("chooses") & ~marked),
        framer.item.valid.eq(h.free("offers") | ~began),
        item.tag.eq(h.free("tag", len(item.tag))),
        item.data.eq(age),
        item.piggyback.eq(may_piggyback(item.status.number) & h.free("piggyback")),
        item.status.number.eq(number),
        item.status.round.eq(round_ ^ goes_back),
        item.status.expected.eq(age),
    ]
    with h.m.If(sends):
        h.m.d.sync += [following.eq(number + (item.tag != TAG_EMPTY)), round_.eq(item.status.round)]
    status = h.probe(Framer, "status", STATUS)
    h.invariant("started", h.probe(Framer, "started", 1) == began)
    h.invariant("following", h.probe(Framer, "following", NUMBER_BITS) == following)
    h.invariant("status", (status.round == round_) & (status.expected.any() == marked))
    h.invariant("age", status.expected <= _Age.LATER)
    return marks, marked


def _counters_in_range(h: Harness, shape: FrameShape) -> None:
    h.invariant("framer_place", h.probe(Framer, "place", range(shape.words)) < shape.words)
    place = h.probe(Deframer, "place", range(shape.words))
    h.invariant("deframer_place", place < shape.words)
    flags = {
        "at_start": place == 0,
        "in_slots": place < shape.slots,
        "at_marker": place == shape.slots,
        "at_end": place == shape.words - 1,
    }
    for name, meaning in flags.items():
        h.invariant(name, h.probe(Deframer, name, 1) == meaning)
    for name in ("newest", "start", "oldest"):
        h.invariant(name, h.probe(Deframer, name, range(shape.slots + 2)) < shape.slots + 2)


def link_frames(*, word_bits: int, slots: int) -> Harness:
    """The CRC is ideal: it is wrong exactly if a frame is not, word for word, one that was sent."""
    shape = FrameShape(word_bits=word_bits, slots=slots)
    framer, deframer, is_whole = Framer(shape), Deframer(shape), Signal(name="is_whole")

    def ideal_crc(h: Harness, m: Module, unit: Crc) -> None:
        m.d.comb += unit.crc.eq(next(crcs))

    stand_ins: StandIns = {Crc: ideal_crc, Scrambler: _unscrambled, Descrambler: _undescrambled}
    h = Harness(framer, deframer, stand_ins=stand_ins, zeroed_memories=True)
    crcs = iter((0, h.probe(Deframer, "trailer", trailer_layout(shape)).crc ^ ~is_whole))
    changes = _join(h, framer, deframer, is_whole)
    marks, marked = _send(h, framer)
    sent = framer.item.payload.shape()(h.kept("sent", framer.item.payload, marks))

    item, heard = deframer.item, deframer.item_valid
    carries = named(h.m, "carries", heard & (item.tag != TAG_EMPTY))
    age, status_age = item.data[:2], item.status.expected[:2]
    is_marked = named(h.m, "is_marked", carries & (age == _Age.MARKED))
    same_round = item.status.round == sent.status.round
    same = (item.tag == sent.tag) & (item.piggyback == sent.piggyback) & same_round
    h.claim("delivery_unchanged", same & (item.status.number == sent.status.number), when=is_marked)
    h.claim("delivery_after_sending", marked, when=heard & (status_age != _Age.EARLIER))
    h.claim("delivery_with_no_older_status", status_age >= age, when=carries)
    statuses = h.kept("latest_status", status_age, heard)
    h.claim("delivery_of_statuses_in_order", status_age >= statuses, when=heard)
    passed = h.ever("passed", Mux(carries, age, status_age).bool() & heard)
    h.claim("delivery_once_and_in_order", age == _Age.LATER, when=carries & passed)
    following = (sent.status.number + (sent.tag != TAG_EMPTY))[:NUMBER_BITS]
    is_next = same_round & (item.status.number == following)
    is_empty = heard & ~carries & (status_age == _Age.MARKED)
    h.claim("delivery_of_the_next_number", is_next, when=is_empty)

    status = h.probe(Framer, "status", STATUS)
    is_kept = (h.probe(Framer, "following", NUMBER_BITS) == following) & (
        status.round == sent.status.round
    )
    h.invariant("marked", is_kept, when=status.expected == _Age.MARKED)
    h.invariant("heard", (statuses <= status.expected[:2]) & (statuses.any() | ~passed))
    _counters_in_range(h, shape)
    h.goal(is_marked & item.piggyback[0] & h.ever("was_damaged", changes & deframer.locked))
    return h
