"""A fragment and the parts within it, as lists of assignments, instances and memories."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from amaranth import ClockDomain, Instance, Signal, Value
from amaranth.hdl import Fragment, MemoryInstance
from amaranth.hdl._ast import Assign, Concat, Operator, Part, Slice, Statement, Switch, SwitchValue
from amaranth.hdl._ir import RequirePosedge

from relayfab_synth.writer.lowering import Patterns, Scope


@dataclass(eq=False)
class Decision:
    test: Value
    cases: Sequence[Patterns]


Path = tuple[tuple[Decision, int], ...]
"""The case that is taken in each decision, from the outermost in."""


class Target(NamedTuple):
    """Bits of a signal, which take those of a value from `offset` up."""

    signal: Signal
    low: int
    high: int
    offset: int
    path: Path


class Write(NamedTuple):
    target: Target
    value: Value
    scope: Scope
    prefix: str
    """The names of the parts that it lies within."""


class Flattened:
    def __init__(self) -> None:
        self.writes: dict[ClockDomain | None, list[Write]] = defaultdict(list)
        """None is the combinational domain."""
        self.instances: list[tuple[str, Instance, Scope]] = []
        self.memories: list[tuple[str, str, MemoryInstance, Scope]] = []
        """Each with its prefix and its name."""

    def add(self, fragment: Fragment, outer: Scope, prefix: str = "") -> None:
        if type(fragment) is not Fragment:
            raise NotImplementedError(f"{fragment!r} cannot be written as Verilog")
        scope = outer.within(fragment.domains)
        for name, statements in fragment.statements.items():
            writes = self.writes[None if name == "comb" else scope.domain(name)]
            writes += (Write(*each, scope, prefix) for each in _assigned(statements, scope, ()))
        for part, name, _ in fragment.subfragments:
            if isinstance(part, Instance):
                self.instances.append((prefix + (name or f"the_{part.type}"), part, scope))
            elif isinstance(part, MemoryInstance):
                self.memories.append((prefix, name or "memory", part, scope))
            elif not isinstance(part, RequirePosedge):
                self.add(part, scope, f"{prefix}{name}_" if name else prefix)


def _assigned(
    statements: Iterable[Statement], scope: Scope, path: Path
) -> Iterator[tuple[Target, Value]]:
    for statement in statements:
        if isinstance(statement, Assign):
            yield from ((each, statement.rhs) for each in targets(statement.lhs, scope, path))
        elif isinstance(statement, Switch):
            decision = Decision(statement.test, [case[0] for case in statement.cases])
            for number, (_, body, _) in enumerate(statement.cases):
                yield from _assigned(body, scope, (*path, (decision, number)))
        else:
            raise NotImplementedError(f"{statement!r} cannot be written as Verilog")


def targets(value: Value, scope: Scope, path: Path = ()) -> Iterator[Target]:
    """What an assignment to `value` writes."""

    def within(value: Value, low: int, high: int, offset: int, path: Path) -> Iterator[Target]:
        value, high = scope.resolved(value), min(high, len(value))
        if low >= high:
            return
        if isinstance(value, Signal):
            yield Target(value, low, high, offset, path)
        elif isinstance(value, Slice):
            yield from within(value.value, value.start + low, value.start + high, offset, path)
        elif isinstance(value, Operator) and value.operator in ("u", "s"):
            yield from within(value.operands[0], low, high, offset, path)
        elif isinstance(value, Concat):
            for part in value.parts:
                yield from within(part, max(low, 0), high, offset + max(-low, 0), path)
                low, high = low - len(part), high - len(part)
        elif isinstance(value, Part):
            starts = range(0, len(value.value), value.stride)[: 1 << len(value.offset)]
            cases = [(_digits(number, len(value.offset)),) for number in range(len(starts))]
            decision = Decision(value.offset, cases)
            for number, start in enumerate(starts):
                taken = (*path, (decision, number))
                yield from within(value.value, start + low, start + high, offset, taken)
        elif isinstance(value, SwitchValue):
            decision = Decision(value.test, [patterns for patterns, _ in value.cases])
            for number, (_, each) in enumerate(value.cases):
                yield from within(each, low, high, offset, (*path, (decision, number)))
        else:
            raise TypeError(f"{value!r} cannot be assigned to")

    return within(value, 0, len(value), 0, path)


def _digits(number: int, width: int) -> str:
    return f"{number:0{width}b}" if width else ""
