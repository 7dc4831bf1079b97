"""When each host's experts finish each token."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from relayfab_model.relay.overlap.joined import Joined, stacked


@dataclass(frozen=True)
class ExpertTimes:
    pair_cycles: Sequence[NDArray[np.float64]]
    """For each batch, [tokens, k]: what each chosen expert takes over the token."""
    awaits: Mapping[int, int] = field(default_factory=dict)
    """A host starts no expert of such a batch until it has all its results of that other one."""


class Accelerators:
    """Each node has one. It takes a token at a time, of either batch, in the order given."""

    def __init__(self, times: ExpertTimes, joined: Joined, nodes: int) -> None:
        in_rows = sorted(range(len(joined.rows)), key=lambda index: joined.rows[index].start)
        self._pair_cycles = stacked([times.pair_cycles[index] for index in in_rows], 0)
        self._destinations = joined.batch.destinations
        self.free_cycles = np.zeros(nodes)

    def take(self, node: int, rows: NDArray[np.int64], cycle: int) -> NDArray[np.int64]:
        """Returns the cycle by which it will have finished each of these tokens."""
        cycles = (self._pair_cycles[rows] * (self._destinations[rows] == node)).sum(axis=1)
        ends = max(cycle, self.free_cycles[node]) + cycles.cumsum()
        self.free_cycles[node] = ends[-1]
        finished: NDArray[np.int64] = np.ceil(ends).astype(np.int64)
        return finished
