"""What there is to draw."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from relayfab_model.relay.history import History
from relayfab_model.topology.graph import Topology


class TokenTree(NamedTuple):
    """Entries are in preorder, and the first is the source."""

    policy: str
    layer: int
    token: int
    nodes: list[int]
    parents: list[int]
    """The entry above each, or -1."""
    delivers: list[bool]


@dataclass(frozen=True)
class Loads:
    """Summed over layers."""

    topology: Topology
    layers: int
    tokens: int
    copies: dict[str, NDArray[np.int64]]
    """For each policy: [arcs]."""
    busiest: dict[str, float]
    """For each policy, and `switch`."""
    lower_bound: float | None
    all_seeing: float | None
    tree: TokenTree | None


@dataclass(frozen=True)
class Recording:
    """Of one run of the cycle-level model."""

    policy: str
    description: str
    cycle_ns: float
    cycles: dict[str, tuple[int, int]]
    """For each phase: what it took, and its bound."""
    history: History
    latencies: dict[str, NDArray[np.int32]]
    """For each phase: [tokens], in cycles."""
    changes: tuple[tuple[str, int, int], ...] = ()
    """Each reconfiguration's cause, and the cycles at which it went dark and resumed."""

    def microseconds(self, cycles: float | NDArray[np.integer]) -> NDArray[np.float64]:
        return np.asarray(np.multiply(cycles, self.cycle_ns / 1000), np.float64)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def copies_text(load: float) -> str:
    """A small load keeps its fraction, or its ratio to another would look wrong."""
    return f"{load:,.0f}" if load >= 1000 or load == int(load) else f"{load:.1f}"
