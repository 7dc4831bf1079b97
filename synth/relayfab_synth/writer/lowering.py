"""From Amaranth's expressions to operators, with every extension and truncation spelled out."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from amaranth import ClockDomain, ClockSignal, Const, ResetSignal, Signal, Value
from amaranth.hdl import DomainError
from amaranth.hdl._ast import Concat, Operator, Part, Slice, SwitchValue

from relayfab_synth.writer.circuit import Bits, constant, cut, joined, resized, width_of
from relayfab_synth.writer.operators import Operators

Lowered = tuple[Bits, bool]
"""With whether it is signed."""
Patterns = tuple[str, ...] | None
"""Of one case. None is the default."""


def are_exclusive(cases: Iterable[Patterns]) -> bool:
    patterns = [pattern for case in cases for pattern in case or ()]
    return len(set(patterns)) == len(patterns) and not any("-" in each for each in patterns)


class Scope:
    """The expressions of one fragment, whose clock domains they may name."""

    def __init__(
        self,
        operators: Operators,
        read: Callable[[Signal, int, int], Bits],
        domains: Mapping[str, ClockDomain],
    ) -> None:
        self._operators, self._read, self._domains = operators, read, domains
        # A value is kept beside its result, so that no other takes its id.
        self._done: dict[int, tuple[Lowered, Value]] = {}

    def within(self, domains: Mapping[str, ClockDomain]) -> "Scope":
        return Scope(self._operators, self._read, {**self._domains, **domains})

    def domain(self, name: str) -> ClockDomain:
        if name not in self._domains:
            raise DomainError(f"Domain '{name}' is used but not defined")
        return self._domains[name]

    def resolved(self, value: Value) -> Value:
        if isinstance(value, ClockSignal):
            return self.domain(value.domain).clk
        if isinstance(value, ResetSignal):
            reset = self.domain(value.domain).rst
            return Const(0, 1) if reset is None else reset
        return value

    def signals_in(self, value: Value) -> Iterator[tuple[Signal, int, int]]:
        """The ranges that `lower` would have to read."""
        pending, seen = [value], set()
        while pending:
            value = pending.pop()
            if id(value) in seen or id(value) in self._done:
                continue
            seen.add(id(value))
            value, low, high = unsliced(self.resolved(value))
            if type(value) is Signal:
                yield value, low, len(value) if high is None else high
            elif type(value) is Operator:
                pending += value.operands[::-1]
            elif type(value) is Concat:
                pending += value.parts[::-1]
            elif type(value) is Part:
                pending += (value.offset, value.value)
            elif type(value) is SwitchValue:
                pending += (*(each for _, each in value.cases), value.test)
            elif high is not None:
                pending.append(value)

    def bits(self, value: Value) -> Bits:
        return self.lower(value)[0]

    def lower(self, value: Value) -> Lowered:
        if id(value) not in self._done:
            self._done[id(value)] = self._lower(self.resolved(value)), value
        return self._done[id(value)][0]

    def _lower(self, value: Value) -> Lowered:
        if type(value) is Signal:
            return self._read(value, 0, len(value)), value.shape().signed
        if type(value) is Const:
            return constant(value.value, len(value)), value.shape().signed
        if type(value) is Slice:
            inner, low, high = unsliced(value)
            if type(inner) is Signal:
                return self._read(inner, low, high or 0), False
            return cut(self.bits(inner), low, high or 0), False
        if type(value) is Concat:
            return joined([chunk for part in value.parts for chunk in self.bits(part)]), False
        if type(value) is Operator:
            operands = [self.lower(each) for each in value.operands]
            lower = self._unary if len(operands) == 1 else self._binary
            return lower(value.operator, *operands)
        if type(value) is Part:
            inner, index = self.lower(value.value), self.bits(value.offset)
            return self._operators.part(*inner, index, value.stride, value.width), False
        if type(value) is SwitchValue:
            return self._switch(value)
        raise NotImplementedError(f"{value!r} cannot be written as Verilog")

    def _unary(self, kind: str, operand: Lowered) -> Lowered:
        (a, signed), make = operand, self._operators
        if kind in ("u", "s"):
            return a, kind == "s"
        if kind == "~":
            return make.invert(a), signed
        if kind == "-":
            width = width_of(a) + 1
            return make.sum("-", constant(0, width), resized(a, width, signed)), True
        return make.reduce("|" if kind == "b" else kind.removeprefix("r"), a), False

    def _binary(self, kind: str, left: Lowered, right: Lowered) -> Lowered:
        (a, a_signed), (b, b_signed), make = left, right, self._operators
        if kind in ("<<", ">>"):
            room = (1 << width_of(b)) - 1 if kind == "<<" else 0
            return make.shift(kind, resized(a, width_of(a) + room, a_signed), b, a_signed), a_signed
        a_width, b_width = width_of(a), width_of(b)
        width, signed = _common([left, right])
        if kind == "*":
            width = a_width + b_width
        elif kind in ("+", "-") or (kind in ("//", "%") and signed):
            width += 1
        a, b = resized(a, width, a_signed), resized(b, width, b_signed)
        if kind in ("&", "|", "^"):
            return make.bitwise(kind, a, b), signed
        if kind in ("+", "-"):
            return make.sum(kind, a, b), signed or kind == "-"
        if kind == "*":
            return make.product(a, b, signed), signed
        if kind == "//":
            return resized(make.divide("/", a, b, signed), a_width + b_signed), signed
        if kind == "%":
            return resized(make.divide("%", a, b, signed), b_width), b_signed
        return make.compare(kind, a, b, signed), False

    def _switch(self, value: SwitchValue) -> Lowered:
        test, make = self.bits(value.test), self._operators
        cases = [patterns for patterns, _ in value.cases]
        lowered = [self.lower(each) for _, each in value.cases]
        width, signed = _common(lowered)
        values = [resized(bits, width, is_signed) for bits, is_signed in lowered]
        if cases == [("0" * width_of(test),), None]:
            return make.mux(make.reduce("|", test), values[1], values[0]), signed
        arms, otherwise = [], constant(0, width)
        for patterns, bits in zip(cases, values, strict=True):
            if patterns is None:
                otherwise = bits
                break
            arms.append((make.matches(test, patterns), bits))
        return make.first_of(arms, otherwise, are_exclusive(cases)), signed


def unsliced(value: Value) -> tuple[Value, int, int | None]:
    """What it is a slice of, and the range. The range has no end if it is no slice."""
    if type(value) is not Slice:
        return value, 0, None
    low, width = 0, value.stop - value.start
    while type(value) is Slice:
        low, value = low + value.start, value.value
    return value, low, low + width


def _common(values: list[Lowered]) -> tuple[int, bool]:
    """The least shape that holds them all."""
    signed = any(is_signed for _, is_signed in values)
    widths = (width_of(bits) + (signed and not is_signed) for bits, is_signed in values)
    return max(widths, default=0), signed
