"""A Hsiao code: in each word of a flit it corrects one flipped bit, and detects two.

A coded flit is the data, unchanged, with the check bits of each word in turn above it.
"""

from collections import Counter
from functools import cache
from itertools import combinations

from amaranth import Cat, Module, Value
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import named
from relayfab_hw.unit import Unit

WORD_BITS = 64


def coded_bits(bits: int) -> int:
    """The width of `bits` of data with their check bits."""
    return int(_words(bits)[-1][1].stop)


def _check_bits(word_bits: int) -> int:
    """Every bit needs a syndrome of its own, of odd weight."""
    return next(count for count in range(3, 9) if 2 ** (count - 1) >= word_bits + count)


def _words(bits: int) -> list[tuple[slice, slice]]:
    """Where each word's data and check bits lie in a coded flit. Only the last may be short."""
    if bits < 1:
        raise ValueError(f"`bits` must be positive, not {bits}")
    words, check = [], bits
    for low in range(0, bits, WORD_BITS):
        width = min(WORD_BITS, bits - low)
        words.append((slice(low, low + width), slice(check, check + _check_bits(width))))
        check += _check_bits(width)
    return words


@cache
def _columns(word_bits: int) -> tuple[tuple[int, ...], ...]:
    """The check bits that cover each data bit: few, and evenly loaded, for shallow XOR trees."""
    rows = range(_check_bits(word_bits))
    spare = [column for weight in (3, 5, 7) for column in combinations(rows, weight)]
    chosen: list[tuple[int, ...]] = []
    load: Counter[int] = Counter()
    for _ in range(word_bits):
        chosen.append(min(spare, key=lambda each: (len(each), sum(load[row] for row in each))))
        spare.remove(chosen[-1])
        load.update(chosen[-1])
    return tuple(chosen)


def _parities(word: Value) -> Value:
    columns = _columns(len(word))
    masks = (
        sum(1 << bit for bit, column in enumerate(columns) if row in column)
        for row in range(_check_bits(len(word)))
    )
    return Cat((word & mask).xor() for mask in masks)


class WordEncoder(Unit):
    clocked = False

    def __init__(self, bits: int) -> None:
        super().__init__({"data": In(bits), "check": Out(_check_bits(bits))})

    def build(self, m: Module) -> None:
        m.d.comb += self.check.eq(_parities(self.data))


class WordDecoder(Unit):
    clocked = False

    def __init__(self, bits: int) -> None:
        ports = {"stored": In(bits), "check": In(_check_bits(bits)), "data": Out(bits)}
        super().__init__(ports | {"corrected": Out(1), "uncorrectable": Out(1)})

    def build(self, m: Module) -> None:
        syndrome = named(m, "syndrome", _parities(self.stored) ^ self.check)
        flipped = Cat(
            syndrome == sum(1 << row for row in each) for each in _columns(len(self.data))
        )
        m.d.comb += [
            self.data.eq(self.stored ^ flipped),
            self.corrected.eq(syndrome.xor()),
            self.uncorrectable.eq(syndrome.any() & ~self.corrected),
        ]


class Encoder(Unit):
    """Combinational."""

    clocked = False

    def __init__(self, bits: int) -> None:
        super().__init__({"data": In(bits), "coded": Out(coded_bits(bits))})

    def build(self, m: Module) -> None:
        checks = []
        for number, (data, _) in enumerate(_words(len(self.data))):
            word = m.submodules[f"word_{number}"] = WordEncoder(data.stop - data.start)
            m.d.comb += word.data.eq(self.data[data])
            checks.append(word.check)
        m.d.comb += self.coded.eq(Cat(self.data, *checks))


class Decoder(Unit):
    """Combinational. `corrected`: some word had one flipped bit. `uncorrectable`: some word had
    two, and its data comes out as it was stored. Both may be high.
    """

    clocked = False

    def __init__(self, bits: int) -> None:
        ports = {"coded": In(coded_bits(bits)), "data": Out(bits)}
        super().__init__(ports | {"corrected": Out(1), "uncorrectable": Out(1)})

    def build(self, m: Module) -> None:
        words = []
        for number, (data, check) in enumerate(_words(len(self.data))):
            word = m.submodules[f"word_{number}"] = WordDecoder(data.stop - data.start)
            m.d.comb += [word.stored.eq(self.coded[data]), word.check.eq(self.coded[check])]
            words.append(word)
        m.d.comb += [
            self.data.eq(Cat(word.data for word in words)),
            self.corrected.eq(Cat(word.corrected for word in words).any()),
            self.uncorrectable.eq(Cat(word.uncorrectable for word in words).any()),
        ]
