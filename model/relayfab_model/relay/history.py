"""How busy the links and how full the buffers were, from samples of a fabric as it runs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from relayfab_model.kernel.record import columns
from relayfab_model.relay.combine.landing import FREE
from relayfab_model.relay.cycle_loop import Node
from relayfab_model.relay.link import Memories
from relayfab_model.spec.parameters import RelayParameters
from relayfab_model.spec.wiring import FULL_PACE

_FIRST_PERIOD_CYCLES = 16
_MOST_SAMPLES = 512


class Phase(NamedTuple):
    name: str
    layer: int
    start_cycle: int
    nodes: NDArray[np.int64]
    cycles: NDArray[np.int64]
    """[nodes]: until each host had its last packet."""


@dataclass(frozen=True)
class History:
    cycles: NDArray[np.int64]
    """[samples + 1]: the ends of the intervals."""
    ports: NDArray[np.int64]
    """[directed links, (node, port)]"""
    utilisation: NDArray[np.float32]
    """[samples, directed links]: flits sent, headers too, over those that it could send."""
    occupancy: dict[str, NDArray[np.float64]]
    """For the dispatch and the landing buffers: [samples, (mean, fullest)], from 0 to 1."""
    phases: tuple[Phase, ...]


class Recorder:
    """When it has too many samples it drops every other, and takes them half as often."""

    def __init__(self, nodes: list[Node], memories: Memories, parameters: RelayParameters) -> None:
        self._links, self._tables = columns(nodes)["links"]["at"], memories.tables
        relay, self._degree = nodes[0].relay, parameters.degree
        self._buffers = {
            "dispatch": (int(relay.multicast.inlets.occupied), parameters.dispatch_cells, 0),
            "landing": (int(relay.combiner.landings.states), parameters.landing_cells, FREE),
        }
        self.period_cycles = _FIRST_PERIOD_CYCLES
        self.phases: list[Phase] = []
        self._samples: list[tuple[int, NDArray[np.int64], list[tuple[int, int]]]] = []

    def observe(self, cycle: int, *, last: bool = False) -> None:
        if self._samples and cycle < self._samples[-1][0] + (1 if last else self.period_cycles):
            return
        if len(self._samples) > _MOST_SAMPLES:
            self._samples, self.period_cycles = self._samples[::2], 2 * self.period_cycles
        held = []
        for start, cells, free in self._buffers.values():
            states = self._tables[:, start : start + self._degree * cells].reshape(-1, cells)
            taken = (states != free).sum(axis=1)
            held.append((int(taken.sum()), int(taken.max())))
        self._samples.append((cycle, self._links["flits_sent"][:, : self._degree].copy(), held))

    def history(self, cycle: int, directed_links: int, origin: int = 0) -> History:
        """`directed_links` is how many the means are over; only those that sent are listed."""
        self.observe(cycle, last=True)
        kept = [each for each in self._samples if each[0] >= origin]
        cycles, flits, held = map(np.array, zip(*kept, strict=True))
        used = flits[-1] > 0
        pace = self._links["pace"][:, : self._degree][used]
        room = np.outer(np.diff(cycles), np.where(pace, pace / FULL_PACE, 1))
        busy = np.zeros((len(room), max(directed_links, int(used.sum()))), np.float32)
        busy[:, : used.sum()] = np.diff(flits[:, used], axis=0) / room
        return History(
            cycles - origin,
            np.argwhere(used),
            busy.clip(max=1),
            {
                name: held[1:, index] / [cells * busy.shape[1], cells]
                for index, (name, (_, cells, _)) in enumerate(self._buffers.items())
            },
            tuple(each._replace(start_cycle=each.start_cycle - origin) for each in self.phases),
        )
