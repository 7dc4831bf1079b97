"""Puts assignments back under their `if` and `case`, or turns those into multiplexers."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from relayfab_synth.writer.circuit import (
    Arm,
    Assign,
    Bits,
    Cell,
    Choice,
    Chunk,
    Statement,
    readings,
    value_of,
)
from relayfab_synth.writer.flattening import Decision, Write
from relayfab_synth.writer.lowering import are_exclusive
from relayfab_synth.writer.operators import Operators


def nested(
    make: Operators, writes: Sequence[Write], assign: Callable[[Write], Assign], depth: int = 0
) -> list[Statement]:
    """`writes` are in their order, and agree in their first `depth` decisions."""

    def decision_of(write: Write) -> Decision | None:
        return write.target.path[depth][0] if len(write.target.path) > depth else None

    body: list[Statement] = []
    for decision, group in groupby(writes, decision_of):
        if decision is None:
            body += map(assign, group)
            continue
        under = list(group)
        bodies = {
            number: nested(make, list(same), assign, depth + 1)
            for number, same in groupby(under, lambda write: write.target.path[depth][1])
        }
        for each in _chosen(make, under[0].scope.bits(decision.test), decision, bodies):
            _append(body, each)
    return body


def _append(body: list[Statement], new: Statement) -> None:
    """Two lone `if`s of one condition become one. No statement changes what another reads."""
    match body[-1:], new:
        case [Choice([first], None)], Choice([then], None) if first.condition == then.condition:
            body[-1] = Choice([Arm(first.condition, [*first.body, *then.body])])
        case _:
            body.append(new)


def _chosen(
    make: Operators, test: Bits, decision: Decision, bodies: dict[int, list[Statement]]
) -> Sequence[Statement]:
    """Without the cases that are never taken, or that need not be told from the default."""
    is_case = are_exclusive(decision.cases) and sum(map(bool, decision.cases)) > 1
    arms, otherwise = [], []
    for number, patterns in enumerate(decision.cases):
        body = bodies.get(number, [])
        if patterns is None or value_of(condition := make.matches(test, patterns)) == 1:
            otherwise = body
            break
        if value_of(condition) is None:
            labels = tuple(int(pattern, 2) for pattern in patterns) if is_case else ()
            arms.append(Arm(make.chunk(condition), body, labels))
    if not otherwise:
        arms = [arm for arm in arms if arm.body or not is_case]
        while arms and not arms[-1].body:
            arms.pop()
    if not arms:
        return otherwise
    if otherwise:
        arms.append(Arm(None, otherwise))
    return [Choice(arms, make.chunk(test) if is_case else None)]


def multiplexed(make: Operators, body: Sequence[Statement], before: Bits) -> Bits:
    """The value that `body` leaves in its one target, which it always assigns whole."""
    for statement in body:
        if isinstance(statement, Assign):
            before = _parts(statement.value)
            continue
        arms, otherwise = [], before
        for arm in statement.arms:
            value = multiplexed(make, arm.body, before)
            if arm.condition:
                arms.append(((arm.condition,), value))
            else:
                otherwise = value
        before = make.first_of(arms, otherwise, statement.subject is not None)
    return before


def is_woken_by_reset(body: Sequence[Statement]) -> bool:
    """An `always @*` leaves its target unknown until something that it reads changes.

    An input may never change, but a register does at its first reset.
    """

    def sources() -> Iterator[Cell | int]:
        return (part.source for value, _, _ in readings(body) for part in _parts(value))

    return any(isinstance(source, Cell) and source.is_reset for source in sources())


def _parts(chunk: Chunk) -> Bits:
    cell = chunk.source
    is_whole_cat = isinstance(cell, Cell) and cell.kind == "cat" and chunk == cell.whole
    return cell.operands if isinstance(cell, Cell) and is_whole_cat else (chunk,)
