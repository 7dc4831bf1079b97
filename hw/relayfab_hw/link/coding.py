"""The line's CRC and its scrambler, a word at a time."""

from functools import cache

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import crc, wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import named
from relayfab_hw.unit import Unit
from relayfab_model.spec.link import CRC_BITS, FAR_TAP, MARKER, MARKER_BITS, NEAR_TAP

_CASTAGNOLI = crc.catalog.CRC32_ISCSI
_ONES = (1 << CRC_BITS) - 1


@cache
def _crc_masks(word_bits: int) -> list[int]:
    """For each bit of the CRC, the bits of a word that it depends on.

    The library's own hardware has a gate for each of them, which simulates far more slowly.
    """
    linear = crc.Algorithm(
        crc_width=CRC_BITS,
        polynomial=_CASTAGNOLI.polynomial,
        initial_crc=0,
        reflect_input=True,
        reflect_output=True,
        xor_output=0,
    )(word_bits)
    alone = [linear.compute([1 << place]) for place in range(word_bits)]
    return [
        sum((each >> bit & 1) << place for place, each in enumerate(alone))
        for bit in range(CRC_BITS)
    ]


def _members(word_bits: int, **more: wiring.Member) -> dict[str, wiring.Member]:
    return {"word": In(word_bits), "valid": In(1), **more}


class Crc(Unit):
    """In the next cycle, `crc` is the CRC-32C of the words since the `first`."""

    def __init__(self, word_bits: int) -> None:
        super().__init__(_members(word_bits, first=In(1), crc=Out(CRC_BITS)))

    def build(self, m: Module) -> None:
        remainder = Signal(CRC_BITS)
        masks = _crc_masks(len(self.word))
        mixed = named(m, "mixed", self.word ^ Mux(self.first, _ONES, remainder))
        with m.If(self.valid):
            m.d.sync += remainder.eq(Cat((mixed & mask).xor() for mask in masks))
        m.d.comb += self.crc.eq(~remainder)


class Scrambler(Unit):
    """Each bit is added to the scrambled bits that came `NEAR_TAP` and `FAR_TAP` before it.

    That divides by p = 1 + x^39 + x^58, in a chain as long as the word. Squaring p only doubles
    its powers, so 1/p = p · p² · p⁴ …, of which a word needs a few factors.
    A `marked` word starts with the marker instead, from which the scrambler carries on.
    """

    def __init__(self, word_bits: int) -> None:
        super().__init__(_members(word_bits, marked=In(1), scrambled=Out(word_bits)))

    def build(self, m: Module) -> None:
        history = Signal(FAR_TAP, init=(1 << FAR_TAP) - 1)
        bits = len(self.word)
        added = named(m, "added", (self.word ^ history ^ history[-NEAR_TAP:])[:bits])
        start = Mux(self.marked, MARKER, added[:MARKER_BITS])
        line, near, far = named(m, "fed_back", Cat(start, added[MARKER_BITS:])), NEAR_TAP, FAR_TAP
        while near < bits:
            product = line ^ line.shift_left(near)[:bits] ^ line.shift_left(far)[:bits]
            line, near, far = named(m, f"scrambled_{near}", product), 2 * near, 2 * far
        with m.If(self.valid):
            m.d.sync += history.eq(Cat(history, line)[-FAR_TAP:])
        m.d.comb += self.scrambled.eq(line)


class Descrambler(Unit):
    """Right from the 59th bit on, whatever it started with."""

    def __init__(self, word_bits: int) -> None:
        super().__init__(_members(word_bits, plain=Out(word_bits)))

    def build(self, m: Module) -> None:
        history = Signal(FAR_TAP)
        bits = len(self.word)
        line = Cat(history, self.word)
        with m.If(self.valid):
            m.d.sync += history.eq(line[-FAR_TAP:])
        m.d.comb += self.plain.eq(self.word ^ line[FAR_TAP - NEAR_TAP :][:bits] ^ line[:bits])
