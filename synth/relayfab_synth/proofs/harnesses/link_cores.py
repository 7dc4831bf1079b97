"""The link adapter's core: what it admits, and what the far core makes of it over a lossy line."""

from itertools import combinations
from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value

from relayfab_hw.link.adapter import LinkAdapter
from relayfab_hw.link.frame import IDENTITY, cargo_layout, item_layout
from relayfab_hw.link.handshake import Handshake
from relayfab_hw.link.line_side import LineSide
from relayfab_hw.link.replay_buffer import ReplayBuffer
from relayfab_hw.logic import delayed, named, total
from relayfab_hw.relay.relay import link_layout
from relayfab_model.spec.link import NUMBER_BITS, TAG_CREDIT, TAG_EMPTY, LinkParameters, Phase
from relayfab_synth.proofs.harness import Harness
from relayfab_synth.proofs.harnesses.stand_ins import ShiftQueue

_LABEL_BITS = 2
_WITH_PIGGYBACKS = {"flit_bits": 48, "frame_flits": 4}
_WITHOUT_PIGGYBACKS = {"flit_bits": 32, "frame_flits": 5}


class _Place(NamedTuple):
    """Where an item can be on its way."""

    valid: Value
    item: Any


def _as_word(h: Harness, name: str, cargo: Any) -> Any:
    """What the manual says that cargo holds."""
    word, is_credit = Signal(link_layout(len(cargo.data)), name=name), cargo.tag == TAG_CREDIT
    with h.m.If(is_credit):
        h.m.d.comb += [word.credit_valid.eq(1), word.credit_cell.eq(cargo.data)]
    with h.m.Else():
        h.m.d.comb += [word.data.eq(cargo.data), Cat(word.last, word.channel).eq(cargo.tag)]
        if "piggyback" in cargo.shape().members:
            h.m.d.comb += Cat(word.credit_valid, word.credit_cell).eq(cargo.piggyback)
    return word


def _relay(h: Harness, tx: Any, *, may_send: Value, may_free: Value | int) -> None:
    def free(name: str, bits: int = 1) -> Signal:
        return h.free(h.numbered(name), bits)

    h.m.d.comb += [
        tx.channel.eq(Mux(may_send, free("channel", len(tx.channel)), 0)),
        tx.last.eq(free("last")),
        tx.data.eq(free("label", _LABEL_BITS)),
        tx.credit_valid.eq(free("frees") & may_free),
        tx.credit_cell.eq(free("cell", _LABEL_BITS)),
    ]


def link_admission(*, cells: int) -> Harness:
    """Replay buffers with and without piggybacks, whose far end may answer anything."""
    shapes = (_WITH_PIGGYBACKS, _WITHOUT_PIGGYBACKS)
    sizes = [LinkParameters(**shape, cells=cells, replay_flits=32) for shape in shapes]
    units = [ReplayBuffer(each) for each in sizes]
    h, goals = Harness(*units, zeroed_memories=True), []
    for index, (unit, parameters) in enumerate(zip(units, sizes, strict=True)):
        tx, write = unit.relay_tx, h.probe(ReplayBuffer, "write", 1, index=index)
        entry = h.probe(ReplayBuffer, "entry", cargo_layout(parameters.frame), index=index)
        word = _as_word(h, f"admitted_{index}", entry)
        h.m.d.comb += unit.joined.eq(h.ever(f"joined_{index}", h.free(f"joins_{index}")))
        for port in ("trusted", "answer", "taken"):
            bits = Value.cast(getattr(unit, port))
            h.m.d.comb += bits.eq(h.free(f"{port}_{index}", len(bits)))
        m = h.m.submodules[f"waiting_{index}"] = Module()
        has_flit, has_credit = write & (word.channel != 0), write & word.credit_valid
        frees = unit.joined & tx.credit_valid
        waiting = ShiftQueue(m, cells, push=frees, item=tx.credit_cell, pop=has_credit)
        _relay(h, tx, may_send=unit.joined, may_free=waiting.has_room)

        flit, same = (
            tx.channel != 0,
            [word[each] == tx[each] for each in ("data", "last", "channel")],
        )
        h.claim(f"delivery_each_flit_admitted_{index}", has_flit & Cat(same).all(), when=flit)
        h.claim(f"delivery_no_other_flit_{index}", ~has_flit & has_credit, when=write & ~flit)
        is_oldest = waiting.valid & (word.credit_cell == waiting.front)
        h.claim(f"delivery_credits_in_order_{index}", is_oldest, when=has_credit)
        has_gap = h.probe(ReplayBuffer, "has_gap", 1, index=index)
        stuck = h.lasted(f"stuck_{index}", has_gap & ~write & waiting.valid, 1)
        h.claim(f"delivery_no_credit_left_{index}", ~stuck)
        piggybacked = has_flit if parameters.frame.piggybacks else 1
        goals.append(h.ever(f"sent_a_credit_{index}", has_credit & piggybacked))
    h.goal(Cat(goals).all())
    return h


class _Line:
    """One direction. It may lose any item, and hold any for ever.

    As frames do, it may follow an item with empty ones that have its status and the next number.
    Once the far end is open, that may also hear any item at all that has another identity.
    """

    def __init__(self, h: Harness, name: str, layout: Any, in_flight: int) -> None:
        self._h, self._name = h, name
        self.offered = Signal(layout, name=f"{name}_offered")
        self._leaves = Signal(name=f"{name}_leaves")
        self.latest = Signal(layout, name=f"{name}_latest")
        """The empty item that would follow the last one sent."""
        self.places = [
            _Place(Signal(name=f"{name}_valid_{at}"), Signal(layout, name=f"{name}_item_{at}"))
            for at in range(in_flight)
        ]
        """The newest first."""

    def _free(self, name: str, bits: int = 1) -> Signal:
        return self._h.free(f"{self._name}_{name}", bits)

    def take_from(self, m: Module, side: LineSide) -> None:
        m.d.comb += [
            side.send.ready.eq(self._free("ready")),
            side.starved.eq(self._free("starved")),
            self.offered.eq(side.send.payload),
        ]
        moving = [self._free(f"moves_{at}") for at in range(len(self.places))]
        before = _Place(side.send.valid & side.send.ready, self.offered)
        with m.If(before.valid):
            m.d.sync += [
                self.latest.status.number.eq(_following(self.offered)),
                self.latest.status.round.eq(self.offered.status.round),
            ]
        for at, place in enumerate(self.places):
            with m.If(before.valid):
                m.d.sync += [place.item.eq(before.item), place.valid.eq(~self._free(f"loses_{at}"))]
            with m.Elif(moving[at]):
                if at < len(self.places) - 1:
                    m.d.sync += place.valid.eq(0)
                else:
                    number = place.item.status.number
                    m.d.sync += [number.eq(_following(place.item)), place.item.tag.eq(TAG_EMPTY)]
            before = _Place(place.valid & moving[at], place.item)
        with m.If(side.send.valid & side.send.ready & self._free("hurries")):  # for short traces
            m.d.sync += [each.valid.eq(each is self.places[-1]) for each in self.places]
            m.d.sync += self.places[-1].item.eq(self.offered)
        m.d.comb += self._leaves.eq(before.valid)

    def give_to(self, m: Module, side: LineSide, *, is_open: Value, partner: Value) -> None:
        stranger = self.offered.shape()(self._free("stranger", len(self.offered.as_value())))
        intrudes = (
            is_open & self._free("intrudes") & (stranger.status.identity.as_value() != partner)
        )
        m.d.comb += [
            side.heard.eq(Mux(intrudes, stranger, self.places[-1].item)),
            side.heard_valid.eq(intrudes | (self._leaves & ~self._free("unheard"))),
        ]


def _following(item: Any) -> Value:
    return (item.status.number + (item.tag != TAG_EMPTY))[:NUMBER_BITS]


def link_delivery(*, replay_flits: int, hop_latency: int, in_flight: int) -> Harness:
    """Two whole adapters, with a lossy line for their line sides. It follows one direction."""
    parameters = LinkParameters(
        **_WITH_PIGGYBACKS, replay_flits=replay_flits, hop_latency=hop_latency, cells=1
    )
    ends = sender, receiver = [LinkAdapter(parameters, epochs=True) for _ in range(2)]
    sides = iter((0, 1))

    def lossy_line(h: Harness, m: Module, side: LineSide) -> None:
        near = next(sides)
        is_open = lines[near].offered.status.phase == Phase.OPEN
        lines[near].take_from(m, side)
        lines[1 - near].give_to(m, side, is_open=is_open, partner=identities[1 - near])

    h = Harness(*ends, stand_ins={LineSide: lossy_line}, zeroed_memories=True)
    identities = [h.constant(f"identity_{index}", IDENTITY.size) for index in range(2)]
    layout = item_layout(parameters.frame)
    lines = forth, back = [_Line(h, name, layout, in_flight) for name in ("forth", "back")]
    promised = [sender.link_ready]
    for stage in range(hop_latency):
        promised.append(delayed(h.m, f"promised_{stage}", promised[-1], 1))
    _relay(h, sender.relay_tx, may_send=promised[-1], may_free=1)
    _relay(h, receiver.relay_tx, may_send=receiver.link_ready, may_free=1)
    for index, end in enumerate(ends):
        h.m.d.comb += [end.enable.eq(1), end.own.eq(identities[index])]
        h.claim(f"delivery_never_broken_{index}", ~end.broken)
        _opening_invariants(h, index, lines[index], lines[1 - index], identities[1 - index])

    write = h.probe(ReplayBuffer, "write", 1)
    entry = h.probe(ReplayBuffer, "entry", cargo_layout(parameters.frame))
    arrives = (receiver.relay_rx.channel != 0) | receiver.relay_rx.credit_valid
    admitted, delivered = (Signal(NUMBER_BITS, name=name) for name in ("admitted", "delivered"))
    h.m.d.sync += [admitted.eq(admitted + write), delivered.eq(delivered + arrives)]
    number = h.constant("marked_number", NUMBER_BITS)
    marked = entry.shape()(h.kept("marked", entry, write & (admitted == number)))
    is_right = receiver.relay_rx == _as_word(h, "marked_word", marked)
    h.claim("delivery_in_order", is_right, when=arrives & (delivered == number))
    h.claim("delivery_of_nothing_else", delivered != admitted, when=arrives)
    undelivered = (admitted - delivered - arrives)[:NUMBER_BITS]
    h.claim("delivery_before_overwriting", undelivered < replay_flits, when=write)

    offered, latest = forth.offered.status, forth.latest.status
    in_turn = offered.number == latest.number
    h.claim("delivery_numbered_in_turn", in_turn, when=offered.round == latest.round)

    written = _window_invariants(h, forth, back, number, marked, replay_flits, total(promised))
    h.invariant("admitted", admitted == written)
    h.invariant("delivered", (delivered + arrives)[:NUMBER_BITS] == back.offered.status.expected)
    h.goal(
        h.ever("arrived", arrives) & h.ever("met_a_stranger", receiver.stranger) & sender.replayed
    )
    return h


def _opening_invariants(h: Harness, index: int, own: _Line, heard: _Line, far: Value) -> None:
    """Phases only rise along a line, and an open end has heard the last of CALLING."""
    phase, far_phase = own.offered.status.phase, heard.offered.status.phase
    partner = h.probe(Handshake, "partner", IDENTITY.size, index=index)
    h.invariant(f"partner_{index}", partner == far, when=phase >= Phase.ANSWERING)
    h.invariant(f"answered_{index}", far_phase >= Phase.ANSWERING, when=phase == Phase.OPEN)
    for at, (valid, item) in enumerate(heard.places):
        is_late = (item.status.phase >= Phase.ANSWERING) | (phase != Phase.OPEN)
        is_his = (item.status.identity.as_value() == far) & (item.status.phase <= far_phase)
        h.invariant(f"heard_{index}_{at}", is_late & is_his, when=valid)
    for newer, older in combinations(heard.places, 2):
        rising = newer.item.status.phase >= older.item.status.phase
        h.invariant(h.numbered("phases"), rising, when=newer.valid & older.valid)


def _window_invariants(
    h: Harness, forth: _Line, back: _Line, number: Value, marked: Any, depth: int, promised: Value
) -> Value:
    """Why go-back-N works. Returns the sender's count of the items that it has written."""
    written, sent, arrived = (
        h.probe(ReplayBuffer, name, NUMBER_BITS) for name in ("written", "sent", "arrived")
    )
    current, receiver = h.probe(ReplayBuffer, "current", 1), back.offered.status
    low = depth.bit_length()
    next_lap = named(h.m, "next_lap", (arrived[low:] + 1)[: NUMBER_BITS - low])

    def ahead(of: Value) -> Value:
        """Its rank from `arrived` on. A solver follows comparisons far better than differences."""
        wraps = named(h.m, h.numbered("wraps"), of[:low] < arrived[:low])
        is_near = of[low:] == Mux(wraps, next_lap, arrived[low:])
        return named(h.m, h.numbered("ahead"), Cat(of[:low], wraps, ~is_near))

    expected, next_sent, kept = ahead(receiver.expected), ahead(sent), ahead(written)
    h.invariant("window", (expected <= next_sent) & (next_sent <= kept) & ~kept[-1])
    h.invariant("room", (written - arrived)[:low] + promised <= depth)
    stored = h.probe(ReplayBuffer, "kept", marked.shape(), at=number)
    h.invariant("stored", stored == marked, when=ahead(number) < kept)
    for address in range(2 * depth):
        tag = h.probe(ReplayBuffer, "kept", marked.shape(), at=Const(address % depth)).tag
        is_kept = Cat(Const(address, low), address < arrived[:low]) < kept
        h.invariant(f"not_empty_{address}", tag != TAG_EMPTY, when=is_kept)
    asks = receiver.asked != current

    answers = [
        (valid, ahead(i.status.expected), i.status.asked != current) for valid, i in back.places
    ]
    for valid, its_expected, it_asks in answers:
        is_right = Mux(it_asks, asks & (its_expected == expected), its_expected <= expected)
        h.invariant(h.numbered("answer"), is_right, when=valid)
    for (valid, newer, newer_asks), (also_valid, older, older_asks) in combinations(answers, 2):
        rising = (newer >= older) & (newer_asks >= older_asks)
        h.invariant(h.numbered("answers"), rising, when=valid & also_valid)

    items, offered = [], forth.offered
    h.invariant("offered", _following(offered) == sent, when=offered.status.round == current)
    for valid, item in (
        *(_Place(Const(1), each) for each in (offered, forth.latest)),
        *forth.places,
    ):
        is_current, carries = item.status.round == current, item.tag != TAG_EMPTY
        first, following = ahead(item.status.number), ahead(_following(item))
        items.append((valid, is_current, first, following))
        in_window = (expected <= first) & (first <= following) & (following <= next_sent)
        h.invariant(h.numbered("item"), Mux(is_current, in_window, ~asks), when=valid)
        is_marked = valid & is_current & carries & (item.status.number == number)
        cargo = item.as_value()[: len(marked.as_value())]
        h.invariant(h.numbered("cargo"), cargo == marked.as_value(), when=is_marked)
    for (valid, is_current, newer, _), (also_valid, was_current, _, older) in combinations(
        items, 2
    ):
        rising = is_current & (newer >= older)
        h.invariant(h.numbered("items"), rising, when=valid & also_valid & was_current)
    return written
