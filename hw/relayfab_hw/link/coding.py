"""The line's CRC and its scrambler, a word at a time."""

from functools import cache

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import crc

from relayfab_hw.logic import named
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


def running_crc(m: Module, word: Value, *, first: Value, valid: Value) -> Value:
    """In the next cycle, the CRC-32C of the words since the `first`."""
    remainder = Signal(CRC_BITS)
    mixed = named(m, "mixed", word ^ Mux(first, _ONES, remainder))
    with m.If(valid):
        m.d.sync += remainder.eq(Cat((mixed & mask).xor() for mask in _crc_masks(len(word))))
    return ~remainder


def scrambled(m: Module, word: Value, *, valid: Value, marked: Value) -> Value:
    """Each bit is added to the scrambled bits that came `NEAR_TAP` and `FAR_TAP` before it.

    That divides by p = 1 + x^39 + x^58, in a chain as long as the word. Squaring p only doubles
    its powers, so 1/p = p · p² · p⁴ …, of which a word needs a few factors.
    A `marked` word starts with the marker instead, from which the scrambler carries on.
    """
    history, bits = Signal(FAR_TAP, init=(1 << FAR_TAP) - 1), len(word)
    added = named(m, "added", (word ^ history ^ history[-NEAR_TAP:])[:bits])
    line = named(m, "fed_back", Cat(Mux(marked, MARKER, added[:MARKER_BITS]), added[MARKER_BITS:]))
    near, far = NEAR_TAP, FAR_TAP
    while near < bits:
        product = line ^ line.shift_left(near)[:bits] ^ line.shift_left(far)[:bits]
        line, near, far = named(m, f"scrambled_{near}", product), 2 * near, 2 * far
    with m.If(valid):
        m.d.sync += history.eq(Cat(history, line)[-FAR_TAP:])
    return line


def descrambled(m: Module, word: Value, *, valid: Value) -> Value:
    """Right from the 59th bit on, whatever it started with."""
    history = Signal(FAR_TAP)
    line = Cat(history, word)
    with m.If(valid):
        m.d.sync += history.eq(line[-FAR_TAP:])
    return word ^ line[FAR_TAP - NEAR_TAP :][: len(word)] ^ line[: len(word)]
