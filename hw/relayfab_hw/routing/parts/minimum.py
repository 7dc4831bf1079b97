"""Finds the least of several numbers. Of equals, the first wins."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

from amaranth import Cat, Const, Mux, Signal, Value

from relayfab_hw.logic import named, one_hot_mux
from relayfab_hw.routing.parts.stepping import Stepper

_HEAT = 4
"""All pairs of so many are compared at once, which halves the depth of a tournament."""
_CUT_AMONG = 16
"""Only the rounds of a tournament of so many have cuts, which bounds the cuts on a path."""


class Entrant(NamedTuple):
    valid: Value
    key: Value
    tag: Value


def winners(
    m: Stepper,
    name: str,
    valid: Sequence[Value],
    keys: Sequence[Value],
    rivals: Callable[[int, int], Value] = lambda *_: Const(1),
    *,
    cuts: bool = True,
) -> Signal:
    """A mask of those that no valid rival beats, in the time of one comparison."""
    beaten: list[list[Value]] = [[~each] for each in valid]
    kept = m.cut if cuts else partial(named, m)
    for one, other in combinations(range(len(keys)), 2):
        behind = kept(f"{name}_{other}_under_{one}", keys[other] < keys[one])
        meet = kept(f"{name}_{other}_meets_{one}", rivals(one, other))
        beaten[one].append(valid[other] & meet & behind)
        beaten[other].append(valid[one] & meet & ~behind)
    return named(m, name, Cat(~Cat(each).any() for each in beaten))


def thinned(m: Stepper, name: str, entrants: Sequence[Entrant], most: int) -> list[Entrant]:
    """The winners of runs of entrants, until at `most` so many are left."""
    if len(entrants) <= most:
        return list(entrants)
    through, cuts = [], len(entrants) <= most * _CUT_AMONG
    kept = m.cut if cuts and len(entrants) > most * _HEAT else partial(named, m)
    for start in range(0, len(entrants), _HEAT):
        valid, keys, tags = zip(*entrants[start : start + _HEAT], strict=True)
        heat = f"{name}_{len(entrants)}_{start}"
        winner = winners(m, heat, valid, keys, cuts=cuts)
        through.append(
            Entrant(
                named(m, f"{heat}_valid", Cat(valid).any()),
                kept(f"{heat}_key", one_hot_mux(winner, keys)),
                kept(f"{heat}_tag", one_hot_mux(winner, tags)),
            )
        )
    return thinned(m, name, through, most)


def least(
    m: Stepper, name: str, valid: Value, values: Sequence[Value], *, cuts: bool = False
) -> Value:
    """Of those that are `valid`, if any is. By pairs, which takes the fewest comparators."""
    if len(values) == 1:
        return values[0]
    half = len(values) // 2
    low, high = (
        least(m, f"{name}_{side}", valid[part], values[part], cuts=len(values[part]) <= _CUT_AMONG)
        for side, part in enumerate((slice(half), slice(half, None)))
    )
    is_high = named(m, f"{name}_is_high", valid[half:].any() & (~valid[:half].any() | (high < low)))
    return (m.cut if cuts else partial(named, m))(name, Mux(is_high, high, low))
