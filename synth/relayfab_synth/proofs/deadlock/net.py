"""A Petri net, and a search of every marking that it can reach."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

Place = Hashable

_PLACE_BITS = 7
"""A marking is one integer. The top bit of each place's field catches a borrow."""


@dataclass(frozen=True)
class Exploration:
    states: int
    run: list[str] | None
    """The steps of one run that ends well."""
    deadlock: list[str] | None
    """Those of one that gets stuck. The search stops there."""


class Net:
    def __init__(self) -> None:
        self._places: dict[Place, int] = {}
        self._steps: defaultdict[int, list[tuple[str, int, int]]] = defaultdict(list)
        self._start = 0

    def _marking(self, places: Iterable[Place]) -> int:
        indices = (self._places.setdefault(place, len(self._places)) for place in places)
        return sum(1 << _PLACE_BITS * index for index in indices)

    def put(self, place: Place, count: int = 1) -> None:
        self._start += self._marking([place] * count)

    def step(self, name: str, takes: Sequence[Place], gives: Sequence[Place]) -> None:
        """The first of `takes` never holds more than one, so its bit leads to the step."""
        self._steps[self._marking(takes[:1])].append(
            (name, self._marking(takes), self._marking(gives))
        )

    def explore(self, goal: Place) -> Exploration:
        """Takes the steps in every order. A run ends well if it marks `goal`."""
        finished, leads = self._marking([goal]), sum(self._steps)
        guards = self._marking(list(self._places)) << _PLACE_BITS - 1
        reached: dict[int, tuple[int, str] | None] = {self._start: None}
        unexplored, run = [self._start], None
        while unexplored:
            marking, stuck = unexplored.pop(), True
            guarded, untried = marking | guards, marking & leads
            while untried:
                lead = 1 << untried.bit_length() - 1
                untried ^= lead
                for name, takes, gives in self._steps[lead]:
                    if guarded - takes & guards == guards:
                        following, stuck = marking - takes + gives, False
                        if following not in reached:
                            reached[following] = (marking, name)
                            unexplored.append(following)
            if stuck and not marking & finished:
                return Exploration(len(reached), run, _steps_to(marking, reached))
            if stuck:
                run = _steps_to(marking, reached)
        return Exploration(len(reached), run, None)


def _steps_to(marking: int, reached: dict[int, tuple[int, str] | None]) -> list[str]:
    steps = []
    while before := reached[marking]:
        marking, name = before
        steps.append(name)
    return steps[::-1]
