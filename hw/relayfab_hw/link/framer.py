"""Puts items into frames, in the transmitter's clock."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from relayfab_hw.link import frame
from relayfab_hw.link.coding import running_crc, scrambled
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
        place, started = Signal(range(shape.words), init=shape.slots), Signal()
        in_slots, at_end = place < shape.slots, place == shape.words - 1
        moves = named(m, "moves", self.word_taken & (started | self.item.valid))
        m.d.comb += self.item.ready.eq(self.word_taken & in_slots)
        trailer = self._trailer(m, slot=moves & in_slots, end=moves & at_end)

        slot = Mux(self.item.valid & (self.item.p.tag != TAG_EMPTY), self.item.p.data, 0)
        closing = [trailer[start : start + bits] for start in range(0, len(trailer), bits)]
        plain, checked = Signal(bits), Signal(bits)
        first, last, checked_last = Signal(), Signal(), Signal()
        marked, checked_marked = Signal(), Signal()
        crc = running_crc(m, plain, first=first, valid=moves)
        sealed = named(m, "sealed", Mux(checked_last, Cat(checked[:-CRC_BITS], crc), checked))
        on_line = scrambled(m, sealed, valid=moves, marked=checked_marked)
        with m.If(moves):
            m.d.sync += [
                started.eq(1),
                place.eq(Mux(at_end, 0, place + 1)),
                plain.eq(Mux(in_slots, slot, select(place, [None] * shape.slots + closing))),
                first.eq(place == 0),
                last.eq(at_end),
                marked.eq(place == shape.slots),
                checked.eq(plain),
                checked_marked.eq(marked),
                checked_last.eq(last),
                self.word.eq(on_line),
            ]

    def _trailer(self, m: Module, *, slot: Value, end: Value) -> Value:
        """With the latest status, the number of the frame's first item, and no marker or CRC."""
        item, trailer = self.item.payload, Signal(frame.trailer_layout(self._shape))
        status, tags = Signal(frame.STATUS), Signal(len(trailer.tags))
        following, used = Signal(NUMBER_BITS), Signal()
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
