"""The relay that suits a link's rate and latency. docs/results/line-rate.md measures the result."""

import math
from typing import NamedTuple

FASTEST_CLOCK_GHZ = 1.0
NARROWEST_FLIT_BITS = 128
MAX_FLIT_BITS = 16384
MAX_CHUNK_FLITS = 1024
MAX_CELLS = 1024
USUAL_DIAMETER = 3
"""Of the fabric that a relay is sized for if none is given: 64 nodes of degree 8."""

_SHORT_CHUNK_BYTES = 2048
_LONG_CHUNK_BYTES = 7424
"""58 flits of 1,024 bits, which hold 7,168 values in FP8 with their scales, or half in BF16."""
_QUEUED_CELLS, _QUEUED_BYTES = 20, 150 << 10
_LEAST_BYTES_OF_LONG_CHUNKS = 496 << 10
_CELLS_A_CHUNK_IN_FLIGHT = 12


class LinkSpeed(NamedTuple):
    gbits_per_s: float = 100.0
    latency_ns: float = 200.0

    @property
    def bits_in_flight(self) -> float:
        return self.gbits_per_s * self.latency_ns


def flit_bits_for(link: LinkSpeed) -> int:
    """The least power of two that keeps the clock within its limit."""
    needed = math.ceil(link.gbits_per_s / FASTEST_CLOCK_GHZ)
    return max(NARROWEST_FLIT_BITS, 1 << (needed - 1).bit_length())


def chunk_bytes_for(link: LinkSpeed, flit_bits: int) -> int:
    """Long enough that headers cost a link little, and that control keeps up with every port."""
    natural, flit_bytes = flit_bits_for(link), flit_bits // 8
    if natural <= 256:
        return max(1, _SHORT_CHUNK_BYTES // flit_bytes) * flit_bytes
    wanted = _LONG_CHUNK_BYTES * (1 if natural <= 1024 else 2)
    return min(-(-wanted // flit_bytes), MAX_CHUNK_FLITS) * flit_bytes


def depth_slack_for(link: LinkSpeed) -> int:
    """How much deeper than the diameter a tree may be.

    Deep trees even the load out. But each level holds buffers for a round trip, and delays the
    end of a batch, which costs more as a link holds more.
    """
    return 5 if link.bits_in_flight <= 50_000 else 3 if link.bits_in_flight <= 120_000 else 2


def smallest_cells(depth_limit: int, batches: int = 1) -> int:
    """A dispatch cell for each depth from 1, and for each batch a landing cell for each from 0."""
    return depth_limit + batches * (depth_limit + 1)


def cells_for(link: LinkSpeed, chunk_bytes: int, depth_limit: int) -> int:
    """Those that are reserved, those that queue, and those held for a subtree's round trip."""
    # A chunk that the user has made short does not make the buffer deeper than that of the default.
    chunk_bytes = max(chunk_bytes, _SHORT_CHUNK_BYTES)
    queued = max(_QUEUED_CELLS, _QUEUED_BYTES // chunk_bytes)
    waiting = _CELLS_A_CHUNK_IN_FLIGHT * link.bits_in_flight / (8 * chunk_bytes)
    least = _LEAST_BYTES_OF_LONG_CHUNKS // chunk_bytes if chunk_bytes >= _LONG_CHUNK_BYTES else 0
    return min(max(least, smallest_cells(depth_limit, 2) + queued + int(waiting)), MAX_CELLS)
