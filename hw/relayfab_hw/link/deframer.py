"""Finds and checks frames, and gives up their items, in the receiver's clock."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from relayfab_hw.link import frame
from relayfab_hw.link.coding import descrambled, running_crc
from relayfab_hw.link.frame import CRC_BITS, TAG_BITS, TAG_EMPTY, FrameShape
from relayfab_hw.logic import named, read, table
from relayfab_hw.unit import Unit

_MISSES_TO_UNLOCK = 8


class Deframer(Unit):
    """A frame's items leave while the next frame comes in. An empty frame gives one empty item.

    Two good frames in a row lock it: on a line of noise, one alone would come every few minutes.
    Until then it moves on by a word after each bad frame, and asks for a `slip` of one bit when it
    has tried every word twice.
    """

    def __init__(self, shape: FrameShape) -> None:
        self._shape = shape
        super().__init__(
            {
                "word": In(shape.word_bits),
                "word_valid": In(1),
                "slip": Out(1),
                "item": Out(frame.item_layout(shape.word_bits)),
                "item_valid": Out(1),
                "locked": Out(1),
                "bad_frame": Out(1),
            }
        )

    def build(self, m: Module) -> None:
        shape = self._shape
        word, arrived = Signal(shape.word_bits), Signal()
        plain = descrambled(m, self.word, valid=self.word_valid)
        with m.If(self.word_valid):
            m.d.sync += word.eq(plain)

        place, trailer = Signal(range(shape.words)), Signal(shape.trailer)
        moves, ended = Signal(), Signal()
        in_slots, at_end = place < shape.slots, place == shape.words - 1
        covered = Mux(at_end, word[:-CRC_BITS], word)
        crc = running_crc(m, covered, first=place == 0, valid=moves)
        good = named(m, "good", (crc == trailer.crc) & (trailer.version == frame.LINE_VERSION))
        skipping = self._hunt(m, ended=ended, good=good, arrived=arrived)
        m.d.comb += moves.eq(arrived & ~skipping)
        m.d.sync += [arrived.eq(self.word_valid), ended.eq(moves & at_end)]
        with m.If(moves):
            m.d.sync += place.eq(Mux(at_end, 0, place + 1))
            with m.If(~in_slots):
                m.d.sync += trailer.eq(Cat(trailer.as_value()[shape.word_bits :], word))

        slot = named(m, "slot", moves & in_slots)
        m.d.comb += self.item.data.eq(self._a_frame_before(m, word, slot))
        self._release(m, trailer, accepted=ended & good & self.locked, slot=slot)

    def _a_frame_before(self, m: Module, word: Value, slot: Value) -> Value:
        """A ring with a word to spare, so that the read never meets the write."""
        slots = self._shape.slots
        newest, oldest = Signal(range(slots + 1)), Signal(range(slots + 1), init=1)
        with m.If(slot):
            m.d.sync += [newest.eq(oldest), oldest.eq(Mux(oldest == slots, 0, oldest + 1))]
        held = table(m, "held", depth=slots + 1, write=slot, address=newest, value=word)
        return read(m, held, oldest, when=slot)

    def _hunt(self, m: Module, *, ended: Value, good: Value, arrived: Value) -> Value:
        """High while the next word is to be left out."""
        tries = 2 * self._shape.words
        misses = Signal(range(max(tries, _MISSES_TO_UNLOCK)))
        was_good, owed = Signal(), Signal()
        skipping = named(m, "skipping", owed | (ended & ~good & ~self.locked))
        m.d.sync += [
            owed.eq(skipping & ~arrived),
            self.slip.eq(0),
            self.bad_frame.eq(ended & ~good & self.locked),
        ]
        with m.If(ended):
            m.d.sync += [was_good.eq(good), misses.eq(misses + 1)]
            with m.If(good):
                m.d.sync += [misses.eq(0), self.locked.eq(self.locked | was_good)]
            with m.Elif(misses == Mux(self.locked, _MISSES_TO_UNLOCK, tries) - 1):
                m.d.sync += [misses.eq(0), self.locked.eq(0), self.slip.eq(~self.locked)]
        return skipping

    def _release(self, m: Module, trailer: data.View, *, accepted: Value, slot: Value) -> None:
        status = self.item.status
        tags, unannounced, fetched = Signal(len(trailer.tags)), Signal(), Signal()
        carries = self.item.tag != TAG_EMPTY
        m.d.comb += [
            self.item.tag.eq(tags[:TAG_BITS]),
            self.item_valid.eq(fetched & (carries | unannounced)),
        ]
        m.d.sync += fetched.eq(slot)
        with m.If(accepted):
            m.d.sync += [
                status.eq(trailer.status),
                tags.eq(trailer.tags),
                unannounced.eq(~trailer.tags.any()),
            ]
        with m.Elif(fetched):
            m.d.sync += [
                status.number.eq(status.number + carries),
                tags.eq(tags[TAG_BITS:]),
                unannounced.eq(0),
            ]
