"""How relays are joined, as the model and the hardware both need it."""

from typing import NamedTuple

MAX_LATENCY_CYCLES = 1 << 16
PACE_BITS = 24
FULL_PACE = 1 << PACE_BITS


class End(NamedTuple):
    node: int
    port: int


class Cable(NamedTuple):
    """A link with its latency in cycles. One that is not `up` is wired but not enabled."""

    ends: tuple[End, End]
    latency_cycles: int
    up: bool = True
    pace: int = FULL_PACE
    """The cycles, of FULL_PACE, in which it can take a flit."""
