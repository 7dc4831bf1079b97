"""A module as cells and statements. Every value is an unsigned vector of a stated width."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(eq=False, slots=True)
class Cell:
    """An operator, or with no operands a source.

    A source is an `input`, a `reg`, a `memory`, a `pin` that an instance drives, a `wire` that a
    memory's word drives, or a `loop`, which is a signal of which some bits feed others.
    """

    kind: str
    width: int
    operands: "Bits" = ()
    names: tuple[str, ...] = ()
    """For a source, with the best first."""
    states: Mapping[int, str] = field(default_factory=dict)
    is_reset: bool = False
    depth: int = 0
    body: "Sequence[Statement]" = ()
    """Of a `process`, whose operands are what the body reads."""

    @property
    def whole(self) -> "Chunk":
        return Chunk(self, 0, self.width)


class Chunk(NamedTuple):
    """Bits of a cell, or of a constant."""

    source: Cell | int
    low: int
    high: int

    @property
    def width(self) -> int:
        return self.high - self.low

    def part(self, low: int, high: int) -> "Chunk":
        if isinstance(self.source, int):
            return Chunk(self.source >> low & ones(high - low), 0, high - low)
        return Chunk(self.source, self.low + low, self.low + high)


Bits = tuple[Chunk, ...]
"""Side by side, with the lowest first."""


def ones(width: int) -> int:
    return (1 << width) - 1


def constant(value: int, width: int) -> Bits:
    return (Chunk(value & ones(width), 0, width),) if width else ()


def value_of(bits: Bits) -> int | None:
    """If they are constant."""
    if len(bits) == 1 and isinstance(bits[0].source, int):
        return bits[0].source
    return None if bits else 0


def width_of(bits: Bits) -> int:
    return sum(chunk.high - chunk.low for chunk in bits)


def joined(chunks: Iterable[Chunk]) -> Bits:
    """In as few chunks as can be, so that equal values compare equal."""
    bits: list[Chunk] = []
    for chunk in chunks:
        if not bits:
            bits.append(chunk)
            continue
        source, low, high = bits[-1]
        if isinstance(source, int) and isinstance(chunk.source, int):
            bits[-1] = Chunk(source | chunk.source << high, 0, high + chunk.high)
        elif source is chunk.source and high == chunk.low:
            bits[-1] = Chunk(source, low, chunk.high)
        else:
            bits.append(chunk)
    return tuple(bits)


def cut(bits: Bits, low: int, high: int) -> Bits:
    parts = []
    for chunk in bits if low < high else ():
        width = chunk.high - chunk.low
        if low < width:
            parts.append(chunk.part(max(low, 0), min(high, width)))
        low, high = low - width, high - width
        if high <= 0:
            break
    return tuple(parts)


def resized(bits: Bits, width: int, signed: bool = False) -> Bits:
    own = width_of(bits)
    if width <= own:
        return bits if width == own else cut(bits, 0, width)
    fill = cut(bits, own - 1, own) * (width - own) if signed else constant(0, width - own)
    return joined(bits + fill)


def significant(bits: Bits) -> int:
    """Their width without the constant zeros on top."""
    if bits and isinstance(top := bits[-1].source, int):
        return width_of(bits[:-1]) + top.bit_length()
    return width_of(bits)


class Assign(NamedTuple):
    target: Chunk
    value: Chunk
    address: Chunk | None = None
    """If the target is a memory."""


class Arm(NamedTuple):
    """With no condition, it is the `else` or the `default`."""

    condition: Chunk | None
    body: "Sequence[Statement]"
    labels: tuple[int, ...] = ()


class Choice(NamedTuple):
    """A `case` of the subject; or with none, an `if`."""

    arms: Sequence[Arm]
    subject: Chunk | None = None


Statement = Assign | Choice


def assignments(body: Sequence[Statement]) -> Iterator[Assign]:
    for statement in body:
        if isinstance(statement, Assign):
            yield statement
        else:
            for arm in statement.arms:
                yield from assignments(arm.body)


def readings(body: Sequence[Statement]) -> Iterator[tuple[Chunk, Chunk, str]]:
    """Each value that it reads, a target that the value feeds, and how."""
    for statement in body:
        if isinstance(statement, Assign):
            yield statement.value, statement.target, "next"
            if statement.address:
                yield statement.address, statement.target, "address"
            continue
        target = next(assignments([statement])).target
        if statement.subject:
            yield statement.subject, target, "case"
        for arm in statement.arms:
            if arm.condition and not statement.subject:
                yield arm.condition, next(assignments([*arm.body, statement])).target, "when"
            yield from readings(arm.body)


class Port(NamedTuple):
    name: str
    is_input: bool
    value: Chunk


class Placed(NamedTuple):
    """An instance."""

    module: str
    name: str
    parameters: Mapping[str, object]
    ports: Sequence[Port]


class Clocked(NamedTuple):
    edge: str
    clock: Chunk
    body: Sequence[Statement]


class Label(NamedTuple):
    """The name of a signal or a field. Unless `kept`, it is used only if a wire is needed."""

    name: str
    kept: bool


@dataclass
class Circuit:
    cells: Sequence[Cell]
    """Each after its operands."""
    ports: list[Port] = field(default_factory=list)
    instances: list[Placed] = field(default_factory=list)
    clocked: list[Clocked] = field(default_factory=list)
    continuous: list[Assign] = field(default_factory=list)
    """To each `wire` and `loop`."""
    labels: dict[Chunk, Label] = field(default_factory=dict)
