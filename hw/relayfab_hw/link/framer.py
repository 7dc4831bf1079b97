"""Puts items into frames, in the transmitter's clock."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from relayfab_hw.link import frame
from relayfab_hw.link.coding import Crc, Scrambler
from relayfab_hw.logic import named, select
from relayfab_hw.unit import Unit
from relayfab_model.spec.link import CRC_BITS, NUMBER_BITS, TAG_BITS, TAG_EMPTY, FrameShape


class Framer(Unit):
    """Frames follow each other without a gap, and a slot with no item to take stays empty.

    It waits for an item, so that no frame has a status that the core did not give. It then starts
    with a bare trailer, whose marker lets the far end accept the first whole frame.
    """

    def __init__(self, shape: FrameShape) -> None:
        self._shape = shape
        super().__init__(
            {
                "item": In(stream.Signature(frame.item_layout(shape))),
                "word": Out(shape.word_bits),
                "word_taken": In(1),
            }
        )

    def build(self, m: Module) -> None:
        shape, bits = self._shape, self._shape.word_bits
        place = Signal(range(shape.words), init=shape.slots)
        started = Signal()
        in_slots, at_end = place < shape.slots, place == shape.words - 1
        moves = named(m, "moves", self.word_taken & (started | self.item.valid))
        m.d.comb += self.item.ready.eq(self.word_taken & in_slots)
        trailer = self._trailer(m, slot=moves & in_slots, end=moves & at_end)

        slot = Mux(self.item.valid & (self.item.p.tag != TAG_EMPTY), self.item.p.data, 0)
        closing = [trailer[start : start + bits] for start in range(0, len(trailer), bits)]
        plain = Signal(bits)
        checked = Signal(bits)
        plain_first = Signal()
        plain_last = Signal()
        checked_last = Signal()
        plain_marked = Signal()
        checked_marked = Signal()
        check = m.submodules.check = Crc(bits)
        scrambler = m.submodules.scrambler = Scrambler(bits)
        m.d.comb += [
            check.word.eq(plain),
            check.first.eq(plain_first),
            check.valid.eq(moves),
            scrambler.word.eq(Mux(checked_last, Cat(checked[:-CRC_BITS], check.crc), checked)),
            scrambler.marked.eq(checked_marked),
            scrambler.valid.eq(moves),
        ]
        with m.If(moves):
            m.d.sync += [
                started.eq(1),
                place.eq(Mux(at_end, 0, place + 1)),
                plain.eq(Mux(in_slots, slot, select(place, [None] * shape.slots + closing))),
                plain_first.eq(place == 0),
                plain_last.eq(at_end),
                plain_marked.eq(place == shape.slots),
                checked.eq(plain),
                checked_marked.eq(plain_marked),
                checked_last.eq(plain_last),
                self.word.eq(scrambler.scrambled),
            ]

    def _trailer(self, m: Module, *, slot: Value, end: Value) -> Value:
        """With the latest status, the number of the frame's first item, and no marker or CRC."""
        item = self.item.payload
        trailer = Signal(frame.trailer_layout(self._shape))
        status = Signal(frame.STATUS)
        tags = Signal(len(trailer.tags))
        following = Signal(NUMBER_BITS)
        used = Signal()
        carries = item.tag != TAG_EMPTY
        with m.If(slot & self.item.valid):
            m.d.sync += [status.eq(item.status), following.eq(item.status.number + carries)]
            with m.If(used & (item.status.round == status.round)):
                m.d.sync += [
                    status.number.eq(status.number),
                    tags.eq(Cat(tags[TAG_BITS:], item.tag)),
                ]
            with m.Else():
                # The far end would discard what the frame holds of an earlier round.
                m.d.sync += [used.eq(carries), tags.eq(item.tag << len(tags) - TAG_BITS)]
        with m.Elif(slot):
            m.d.sync += tags.eq(Cat(tags[TAG_BITS:], Const(TAG_EMPTY, TAG_BITS)))
        with m.Elif(end):
            m.d.sync += [used.eq(0), status.number.eq(following)]
        m.d.comb += [trailer.status.eq(status), trailer.tags.eq(tags)]
        for at, is_its_place in enumerate(frame.piggyback_places(self._shape, item.status.number)):
            piggyback = Signal.like(item.piggyback, name=f"piggyback_{at}")
            with m.If(slot & self.item.valid & carries & is_its_place):
                m.d.sync += piggyback.eq(item.piggyback)
            m.d.comb += trailer.piggybacks[at].eq(piggyback)
        return trailer.as_value()
