"""Makes each distinct operator once, and none whose result is plain without it.

No rule here makes a bit unknown that the operator would have left known.
"""

import operator
from collections.abc import Callable, Sequence

from relayfab_synth.writer.circuit import (
    Bits,
    Cell,
    Chunk,
    constant,
    cut,
    joined,
    ones,
    resized,
    significant,
    value_of,
    width_of,
)

_BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_LONGEST_CHAIN = 4
"""More cases than this are chosen among side by side, so that their depth stays small."""


class Operators:
    """Unless a method says otherwise, its operands and its result have one width."""

    def __init__(self) -> None:
        self.cells: list[Cell] = []
        self._made: dict[tuple[str, int, Bits], Cell] = {}

    def add(self, cell: Cell) -> Cell:
        self.cells.append(cell)
        return cell

    def chunk(self, bits: Bits) -> Chunk:
        return bits[0] if len(bits) == 1 else self._shared("cat", width_of(bits), bits)

    def cell(self, kind: str, width: int, *operands: Bits) -> Bits:
        return (self._shared(kind, width, tuple(map(self.chunk, operands))),) if width else ()

    def _shared(self, kind: str, width: int, operands: Bits) -> Chunk:
        key = (kind, width, operands)
        if key not in self._made:
            self._made[key] = self.add(Cell(kind, width, operands))
        return self._made[key].whole

    def invert(self, a: Bits) -> Bits:
        if (value := value_of(a)) is not None:
            return constant(~value, width_of(a))
        return self.cell("~", width_of(a), a)

    def bitwise(self, kind: str, a: Bits, b: Bits) -> Bits:
        full = width_of(a)
        width = (min if kind == "&" else max)(significant(a), significant(b))
        a, b = resized(a, width), resized(b, width)
        x, y = value_of(a), value_of(b)
        if x is not None and y is not None:
            return constant(_BITWISE[kind](x, y), full)
        if a == b:
            return resized(() if kind == "^" else a, full)
        for value, other in ((x, b), (y, a)):
            if value == (ones(width) if kind == "&" else 0):
                return resized(other, full)
            if value == ones(width) and kind == "|":
                return constant(ones(width), full)
        return resized(self.cell(kind, width, a, b), full)

    def reduce(self, kind: str, a: Bits) -> Bits:
        """To one bit."""
        width, value = significant(a), value_of(a)
        if kind == "&" and width < width_of(a):
            return constant(0, 1)
        if value is not None:
            results = {"&": value == ones(width), "|": value != 0, "^": value.bit_count()}
            return constant(results[kind], 1)
        a = resized(a, width)
        return a if width == 1 else self.cell(f"reduce{kind}", 1, a)

    def sum(self, kind: str, a: Bits, b: Bits) -> Bits:
        """`kind` is + or -."""
        width, x, y = width_of(a), value_of(a), value_of(b)
        if x is not None and y is not None:
            return constant(x + y if kind == "+" else x - y, width)
        if y == 0 or (x == 0 and kind == "+"):
            return a if y == 0 else b
        if kind == "-":
            return constant(0, width) if a == b else self.cell(kind, width, a, b)
        needed = min(width, max(significant(a), significant(b)) + 1)
        return resized(self.cell(kind, needed, resized(a, needed), resized(b, needed)), width)

    def product(self, a: Bits, b: Bits, signed: bool) -> Bits:
        width, x, y = width_of(a), value_of(a), value_of(b)
        if x is not None and y is not None:
            return constant(x * y, width)
        for value, other in ((x, b), (y, a)):
            if value is not None and value.bit_count() <= 1:
                return _moved_up(other, value.bit_length() - 1) if value else constant(0, width)
        return self.cell("signed*" if signed else "*", width, a, b)

    def divide(self, kind: str, a: Bits, b: Bits, signed: bool) -> Bits:
        """`kind` is / or %. As in Amaranth, it rounds down, and gives 0 for a divisor of 0."""
        width, x, y = width_of(a), value_of(a), value_of(b)
        if x == 0 or y == 0:
            return constant(0, width)
        if x is not None and y is not None:
            x, y = (_as_signed(each, width) if signed else each for each in (x, y))
            return constant(x // y if kind == "/" else x % y, width)
        result = self.cell(f"signed{kind}" if signed else kind, width, a, b)
        if signed:
            rest = self.cell("signed%", width, a, b)
            differ = self.bitwise("^", cut(rest, width - 1, width), cut(b, width - 1, width))
            went_up = self.bitwise("&", self.reduce("|", rest), differ)
            down = self.sum("+", result, constant(-1, width) if kind == "/" else b)
            result = self.mux(went_up, down, result)
        return self.mux(self.reduce("|", b), result, constant(0, width))

    def shift(self, kind: str, a: Bits, by: Bits, signed: bool) -> Bits:
        """`kind` is << or >>, and `by` has any width."""
        width, places = width_of(a), value_of(by)
        if value_of(a) == 0:
            return a
        if places is None:
            kind = "signed>>>" if signed and kind == ">>" else kind
            return self.cell(kind, width, a, resized(by, significant(by)))
        if kind == "<<":
            return _moved_up(a, places)
        return resized(cut(a, min(places, width - signed), width), width, signed)

    def part(self, a: Bits, signed: bool, index: Bits, stride: int, width: int) -> Bits:
        """`width` bits from `index * stride`. Beyond its top, `a` is extended."""
        last = ones(significant(index)) * stride
        reach = last + width
        bits = max(1, (reach - 1).bit_length())
        offset = self.product(resized(index, bits), constant(stride, bits), False)
        if value_of(offset) is None and value_of(a) != 0 and reach <= 2 * width_of(a):
            return self.cell("part", width, resized(a, reach, signed), offset)
        a = resized(a, max(width, width_of(a)), signed)
        return resized(self.shift(">>", a, offset, signed), width)

    def compare(self, kind: str, a: Bits, b: Bits, signed: bool = False) -> Bits:
        """To one bit. A comparison that the operands' ranges decide is a constant."""
        if a == b:
            return constant(kind in ("==", "<=", ">="), 1)
        width = max(significant(a), significant(b))
        signed = signed and kind in _ORDERS and width == width_of(a)
        a, b = resized(a, width), resized(b, width)
        (a_least, a_most), (b_least, b_most) = _range(a, signed), _range(b, signed)
        if kind in _ORDERS:
            if (holds := _ORDERS[kind](a_least, b_most)) == _ORDERS[kind](a_most, b_least):
                return constant(holds, 1)
            return self.cell(f"signed{kind}" if signed else kind, 1, a, b)
        if a_most < b_least or b_most < a_least:
            return constant(kind == "!=", 1)
        if width == 1 and b_least == b_most:
            return a if (kind == "==") == b_least else self.invert(a)
        return self.cell(kind, 1, a, b)

    def mux(self, select: Bits, a: Bits, b: Bits) -> Bits:
        if (value := value_of(select)) is not None or a == b:
            return a if value else b
        full, width = width_of(a), max(significant(a), significant(b))
        a, b = resized(a, width), resized(b, width)
        if (value_of(a), value_of(b)) == (1, 0):
            return resized(select, full)
        return resized(self.cell("?", width, select, a, b), full)

    def first_of(self, arms: Sequence[tuple[Bits, Bits]], otherwise: Bits, exclusive: bool) -> Bits:
        """The value of the first (condition, value) that holds. `exclusive` if no two can."""
        if exclusive and len(arms) > _LONGEST_CHAIN:
            zero = constant(0, width_of(otherwise))
            chosen = self.any_of([self.mux(condition, value, zero) for condition, value in arms])
            if otherwise == zero:
                return chosen
            return self.mux(self.any_of([condition for condition, _ in arms]), chosen, otherwise)
        for condition, value in reversed(arms):
            otherwise = self.mux(condition, value, otherwise)
        return otherwise

    def any_of(self, values: Sequence[Bits]) -> Bits:
        if len(values) <= 1:
            return values[0] if values else constant(0, 1)
        half = (len(values) + 1) // 2
        return self.bitwise("|", self.any_of(values[:half]), self.any_of(values[half:]))

    def matches(self, a: Bits, patterns: Sequence[str]) -> Bits:
        """A pattern has 0, 1 or - for each bit, with the top one first."""
        return self.any_of([self._matches(a, pattern) for pattern in patterns])

    def _matches(self, a: Bits, pattern: str) -> Bits:
        if "-" in pattern:
            places = (at for at, digit in enumerate(reversed(pattern)) if digit != "-")
            a = joined(chunk for at in places for chunk in cut(a, at, at + 1))
        digits = pattern.replace("-", "")
        return self.compare("==", a, constant(int(digits or "0", 2), len(digits)))


def _moved_up(a: Bits, places: int) -> Bits:
    width = width_of(a)
    return resized(joined(constant(0, min(places, width)) + a), width)


def _as_signed(value: int, width: int) -> int:
    return value - (value >> width - 1 << width)


def _range(a: Bits, signed: bool) -> tuple[int, int]:
    def filled(fill: Callable[[int], int]) -> int:
        known = (c if isinstance(c.source, int) else Chunk(fill(c.width), 0, c.width) for c in a)
        return value_of(joined(known)) or 0

    least, most, width = filled(lambda _: 0), filled(ones), width_of(a)
    if not signed:
        return least, most
    if least == most:
        return _as_signed(least, width), _as_signed(most, width)
    return -1 << width - 1, ones(width - 1)
