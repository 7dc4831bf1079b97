"""Each signal, in segments that have one driver each."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from amaranth import Signal
from amaranth.hdl import DriverConflict

from relayfab_synth.writer.circuit import Bits
from relayfab_synth.writer.flattening import Target, Write


@dataclass(eq=False)
class Segment:
    signal: Signal
    low: int
    high: int
    driver: object = None
    writes: list[Write] = field(default_factory=list)
    bits: Bits | None = None

    @property
    def width(self) -> int:
        return self.high - self.low


class Segments:
    def __init__(self, targets: Iterable[Target]) -> None:
        """`targets` has everything that is driven."""
        self._signals: dict[int, Signal] = {}
        cuts: dict[int, set[int]] = {}
        for signal, low, high, _, _ in targets:
            self._signals[id(signal)] = signal
            cuts.setdefault(id(signal), {0, len(signal)}).update((low, high))
        self._cuts = {key: sorted(places) for key, places in cuts.items()}
        self._segments = {
            key: [Segment(self._signals[key], *ends) for ends in pairwise(places)]
            for key, places in self._cuts.items()
        }

    def __iter__(self) -> Iterator[Segment]:
        return (segment for segments in self._segments.values() for segment in segments)

    def of(self, signal: Signal, low: int, high: int) -> list[Segment]:
        """Those that the range touches. A signal that nothing drives has none."""
        if id(signal) not in self._cuts or low >= high:
            return []
        cuts = self._cuts[id(signal)]
        return self._segments[id(signal)][bisect_right(cuts, low) - 1 : bisect_left(cuts, high)]

    def driven(self, target: Target, driver: object) -> list[Segment]:
        segments = self.of(target.signal, target.low, target.high)
        for segment in segments:
            if segment.driver not in (None, driver):
                raise DriverConflict(f"Bit {segment.low} of {target.signal!r} has two drivers")
            segment.driver = driver
        return segments
