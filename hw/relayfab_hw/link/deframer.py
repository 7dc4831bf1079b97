"""Finds and checks frames, and gives up their items, in the receiver's clock."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from relayfab_hw.link import frame
from relayfab_hw.link.coding import Crc, Descrambler
from relayfab_hw.logic import named, one_hot_mux, read, table
from relayfab_hw.unit import Unit
from relayfab_model.spec import link
from relayfab_model.spec.link import CRC_BITS, MARKER_BITS, TAG_BITS, TAG_EMPTY, FrameShape

_SILENCE_BITS = 6


class Deframer(Unit):
    """A frame's items leave while the next frame comes in. An empty frame gives one empty item.

    A frame is good if its CRC, its marker and the marker before it are right, as in noise once in
    2^80 times. After darkness or a bad frame it hunts: any marker then starts a trailer.
    """

    def __init__(self, shape: FrameShape) -> None:
        self._shape = shape
        super().__init__(
            {
                "word": In(shape.word_bits),
                "word_valid": In(1),
                "slip": Out(1),
                "item": Out(frame.item_layout(shape)),
                "item_valid": Out(1),
                "locked": Out(1),
                "bad_frame": Out(1),
            }
        )

    def build(self, m: Module) -> None:
        shape = self._shape
        word = Signal(shape.word_bits)
        arrived = Signal()
        marked = Signal()
        dark = Signal()
        descrambler = m.submodules.descrambler = Descrambler(shape.word_bits)
        m.d.comb += [descrambler.word.eq(self.word), descrambler.valid.eq(self.word_valid)]
        m.d.sync += arrived.eq(self.word_valid)
        with m.If(self.word_valid):
            m.d.sync += [
                word.eq(descrambler.plain),
                marked.eq(self.word[:MARKER_BITS] == link.MARKER),
                dark.eq(self.word[: link.DARK_BITS] == 0),
            ]

        place = Signal(range(shape.words))
        trailer = Signal(frame.trailer_layout(shape))
        at_start = Signal(init=1)
        in_slots = Signal(init=1)
        at_marker = Signal()
        at_end = Signal()
        hunting = Signal(init=1)
        ended = Signal()
        this_marked = Signal()
        last_marked = Signal()
        jumps = named(m, "jumps", hunting & marked & ~at_marker)
        m.d.sync += ended.eq(arrived & Mux(jumps, shape.trailer_words == 1, at_end))
        with m.If(arrived & jumps):
            following = (shape.slots + 1) % shape.words
            m.d.sync += [
                place.eq(following),
                Cat(at_start, in_slots).eq(0b11 if following == 0 else 0),
                at_end.eq(following == shape.words - 1),
                this_marked.eq(1),
                last_marked.eq(0),
            ]
        with m.Elif(arrived):
            m.d.sync += [
                place.eq(Mux(at_end, 0, place + 1)),
                at_start.eq(at_end),
                in_slots.eq(at_end | (place < shape.slots - 1)),
                at_marker.eq(place == shape.slots - 1),
                at_end.eq(place == shape.words - 2),
            ]
            with m.If(at_marker):
                m.d.sync += [this_marked.eq(marked), last_marked.eq(this_marked)]
        with m.If(arrived & ~in_slots):
            m.d.sync += trailer.eq(Cat(trailer.as_value()[shape.word_bits :], word))

        unsealed = named(m, "unsealed", Mux(at_end, word[:-CRC_BITS], word))
        covered = Cat(Mux(at_marker, 0, unsealed[:MARKER_BITS]), unsealed[MARKER_BITS:])
        check = m.submodules.check = Crc(shape.word_bits)
        m.d.comb += [check.word.eq(covered), check.first.eq(at_start), check.valid.eq(arrived)]
        good = named(m, "good", (check.crc == trailer.crc) & this_marked & last_marked)
        accepted = named(m, "accepted", ended & good)
        self._lock(m, hunting, ended=ended, good=good, arrived=arrived, dark=dark)
        self._slip(m, arrived=arrived, content=named(m, "content", marked | dark | self.locked))
        self._hold(m, word, slot=arrived & in_slots, first=at_start, accepted=accepted)
        self._release(m, trailer, accepted=accepted)

    def _lock(
        self, m: Module, hunting: Value, *, ended: Value, good: Value, arrived: Value, dark: Value
    ) -> None:
        misses = Signal(range(link.MISSES_TO_UNLOCK))
        silence = Signal(_SILENCE_BITS)
        m.d.sync += [
            self.bad_frame.eq(ended & ~good & self.locked),
            silence.eq(Mux(arrived, 0, silence + 1)),
        ]
        with m.If(ended):
            m.d.sync += [hunting.eq(~good), misses.eq(Mux(good, 0, misses + 1))]
            with m.If(good | (misses == link.MISSES_TO_UNLOCK - 1)):
                m.d.sync += self.locked.eq(good)
        with m.If(silence.all()):
            m.d.sync += [hunting.eq(1), self.locked.eq(0)]
        with m.If(arrived & dark):
            m.d.sync += hunting.eq(1)

    def _slip(self, m: Module, *, arrived: Value, content: Value) -> None:
        """Never in the dark, so that words that were aligned still are when light returns."""
        unmarked = Signal(self._shape.slip_bits)
        m.d.sync += self.slip.eq(arrived & ~content & unmarked.all())
        with m.If(arrived):
            m.d.sync += unmarked.eq(Mux(content, 0, unmarked + 1))

    def _hold(self, m: Module, word: Value, *, slot: Value, first: Value, accepted: Value) -> None:
        """A ring with two words to spare, so that no write overtakes the reading of a frame."""
        depth = self._shape.slots + 2
        newest = Signal(range(depth))
        start = Signal(range(depth))
        oldest = Signal(range(depth))
        with m.If(slot):
            m.d.sync += newest.eq(Mux(newest == depth - 1, 0, newest + 1))
            with m.If(first):
                m.d.sync += start.eq(newest)
        m.d.sync += oldest.eq(Mux(accepted, start, Mux(oldest == depth - 1, 0, oldest + 1)))
        held = table(m, "held", depth=depth, write=slot, address=newest, value=word)
        m.d.comb += self.item.data.eq(read(m, held, oldest, when=Const(1)))

    def _release(self, m: Module, trailer: data.View, *, accepted: Value) -> None:
        status = self.item.status
        tags = Signal(len(trailer.tags))
        unannounced = Signal()
        fetching = Signal()
        carries = self.item.tag != TAG_EMPTY
        m.d.comb += [
            self.item.tag.eq(tags[:TAG_BITS]),
            self.item_valid.eq(~fetching & (carries | unannounced)),
        ]
        m.d.sync += fetching.eq(accepted)
        with m.If(accepted):
            m.d.sync += [
                status.eq(trailer.status),
                tags.eq(trailer.tags),
                unannounced.eq(~trailer.tags.any()),
            ]
        with m.Elif(~fetching):
            m.d.sync += [
                status.number.eq(status.number + carries),
                tags.eq(tags[TAG_BITS:]),
                unannounced.eq(0),
            ]
        if places := frame.piggyback_places(self._shape, status.number):
            piggybacks = Signal.like(trailer.piggybacks, name="piggybacks")
            with m.If(accepted):
                m.d.sync += piggybacks.eq(trailer.piggybacks)
            chosen = one_hot_mux(Cat(places), [piggybacks[at] for at in range(len(places))])
            m.d.comb += self.item.piggyback.eq(chosen)
