"""Relays behind their controllers, joined by whatever light the plant lets through."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relayfab_model.kernel.record import columns
from relayfab_model.network.failures import Failure
from relayfab_model.optical.controller import OFF, RUN, SETTLE, build_controller
from relayfab_model.optical.optics import Optics
from relayfab_model.optical.plant.layout import Layout
from relayfab_model.optical.plant.parts import Drives
from relayfab_model.optical.tables import Table
from relayfab_model.relay.cycle_loop import Node
from relayfab_model.relay.fabric import Fabric
from relayfab_model.relay.host.memory import HostMemory, empty_memory
from relayfab_model.relay.optical_node import make_optical_nodes
from relayfab_model.relay.probe import Probe, make_probe
from relayfab_model.spec.optical import OcsParameters, TableEntry
from relayfab_model.spec.parameters import RelayParameters
from relayfab_model.spec.wiring import End

_SHORTEST_POLL_CYCLES = 16
_REST_CYCLES = 256


class OpticalFabric(Fabric):
    """The drive lines reach the switches once a poll. Each group's hosts have their own memory."""

    first_epoch = 0
    has_tables = False
    """Its nodes build their own trees, and so need tables before a batch."""

    def __init__(
        self,
        layout: Layout,
        parameters: RelayParameters,
        *,
        switch_cycles: int,
        payloads: bool = True,
        stall: float = 0.0,
        seed: int = 0,
        ocs: OcsParameters | None = None,
    ) -> None:
        self.plant = plant = layout.plant
        cables = layout.healthy.cables(parameters.flit_bits)
        super().__init__(plant.nodes, cables, parameters, payloads=payloads, stall=stall, seed=seed)
        by_end = {end: cable for cable in cables for end in cable.ends}
        self._cables = {end: by_end[End(end.node, at)] for end, at in layout.logical.items()}
        shortest = min(cable.latency_cycles for cable in cables)
        lookahead = self.clock.lookahead = min(self.clock.lookahead, shortest)
        self.poll_cycles = max(_SHORTEST_POLL_CYCLES, 1 << int(lookahead).bit_length() - 1)
        self.ocs_parameters = ocs or OcsParameters(
            degree=parameters.degree, flit_bits=parameters.flit_bits, levels=max(1, plant.levels)
        )
        self._build_controllers()
        self.optics = Optics(plant, switch_cycles)
        self._failures: deque[tuple[int, Failure]] = deque()
        self._writes: dict[int, deque[tuple[int, TableEntry]]] = {}
        self._shares: list[tuple[NDArray[np.int64], Any]] = [(self._everyone, empty_memory())]
        self._watched: tuple[Probe, Callable[[], object]] | None = None
        self._resting: tuple[int, bytes] = (0, b"")
        self.cpu_seconds = 0.0

    def _wire(self) -> None:
        links = columns(self.nodes)["links"]["at"]
        links["node"], links["port"] = np.indices(links.shape)

    def _build_controllers(self) -> None:
        registers = columns(self.nodes).view(np.int64).reshape(len(self.nodes), -1)
        relay_offset = Node.dtype.fields["relay"][1]  # type: ignore[index]
        self._optical = make_optical_nodes(
            registers,
            registers[0, relay_offset // registers.itemsize :].copy(),
            table_entries=1 << self.ocs_parameters.table_bits,
            slots=self.memories.calendars.shape[1],
            degree=self.parameters.degree,
            flit_words=self.flit_words,
        )
        for node in self._optical.at:
            build_controller(node.ocs.controller, self.ocs_parameters)
        self.controllers = self._hardware = columns(self._optical.at)["ocs"]["controller"]

    def make_probe(self) -> Probe:
        return make_probe(len(self.nodes), self.parameters.ports, self.flit_words, optical=True)

    def watch(self, probe: Probe, after_cycle: Callable[[], object]) -> None:
        """From now on go a cycle at a time, leaving each in `probe`."""
        self._watched = (probe, after_cycle)

    def attach(self, node_map: NDArray[np.int64], memory: HostMemory) -> None:
        others = [(np.setdiff1d(members, node_map), held) for members, held in self._shares]
        self._shares = [*(share for share in others if len(share[0])), (node_map, memory)]

    def schedule(self, failures: Iterable[Failure]) -> None:
        """Their cycles count from now."""
        due = [(self.cycle + (failure.cycle or 0), failure) for failure in failures]
        self._failures = deque(sorted([*self._failures, *due], key=lambda each: each[0]))

    def cancel_failures(self) -> list[Failure]:
        """Returns those that have not happened."""
        pending, self._failures = self._failures, deque()
        return [failure for _, failure in pending]

    def write_table(self, node: int, table: Table) -> None:
        """An entry a cycle."""
        self._writes[node] = deque(table)

    @property
    def writing(self) -> bool:
        return bool(self._writes)

    def poll(self) -> None:
        """Run until management next looks."""
        end, started = self.cycle + self.poll_cycles, time.process_time()
        if self.plant.switches:
            self.optics.drive(self._drives(), self.cycle)
        while self.cycle < end:
            self._fail()
            if self.optics.changed(self.cycle):
                self._follow_the_light()
            self._advance(min([end, *self._events()]) - self.cycle)
        self._observe()
        self.cpu_seconds += time.process_time() - started

    def _events(self) -> list[int]:
        due = [self._failures[0][0]] if self._failures else []
        return due + [cycle for cycle in [self.optics.next_arrival] if cycle is not None]

    def _fail(self) -> None:
        while self._failures and self._failures[0][0] <= self.cycle:
            damage = self._failures.popleft()[1].damage
            self.optics.suffer(damage, self.cycle)
            self._hardware["reset"][list(damage.dead_nodes)] = 1

    def _drives(self) -> Drives:
        """A split's line is the OR of its block's nodes', so a dead node does not let it go."""
        plant, current = self.plant, self._hardware["current"]
        split = np.zeros(plant.positions, np.int64)
        np.bitwise_or.at(split, current["position"], self._hardware["drive_split"])
        joined = (
            range(block * size, (block + 1) * size)
            for level, size in enumerate(plant.group_sizes[1:])
            for block in np.flatnonzero((split >> level & 1).reshape(-1, size).any(axis=1)).tolist()
        )
        standing = np.flatnonzero(current["spare"]).tolist()
        stand_ins = {node - plant.positions: int(current["position"][node]) for node in standing}
        return Drives(frozenset(joined), stand_ins)

    def _follow_the_light(self) -> None:
        links = columns(self._optical.at)["far"]
        nodes, ports, latencies = links["node"], links["port"], links["latency_cycles"]
        latencies[:] = 0
        for near, far, place in self.optics.lit():
            nodes[near], ports[near], latencies[near] = *far, self._cables[place].latency_cycles
            # Rates differ only in a plant whose ports are their own logical ones.
            self._set_pace(near, self._cables[place].pace)
        self._resting = (self.cycle, b"")

    def _advance(self, cycles: int) -> None:
        if self._writes or self._watched:
            cycles = 1
        elif len(self._shares) > 1:  # one share must not get a link's time ahead of another
            cycles = min(cycles, int(self.clock.lookahead))
        for node, writes in list(self._writes.items()):
            self.controllers["table"][node] = (1, *writes.popleft())
            if not writes:
                del self._writes[node]
        probe, start = self._no_probe, self.cycle
        if self._watched:
            self._clear(probe := self._watched[0])
        for members, memory in self._shares:
            self.clock.cycle = start
            self._run(members, memory, probe, cycles, 1 << 62)
        if self._watched:
            self._watched[1]()

    def _clear(self, probe: Probe) -> None:
        probe.raw[:] = 0
        probe.controllers[:] = self.controllers

    def skip_settling(self) -> None:
        """With no batch under way, a wait for the switches repeats itself, and can be skipped."""
        controllers = self._hardware
        states = controllers["state"]
        if states.tobytes() != self._resting[1]:
            self._resting = (self.cycle, states.tobytes())
        settling = (states == SETTLE) & (controllers["current"]["settle"] == 1)
        period = max(self.memories.calendars.shape[1], self.poll_cycles, _REST_CYCLES)
        moved = int(columns(self.nodes)["moved_cycle"].max())
        if (
            self._watched
            or self.writing
            or self.controllers["change"]["valid"].any()
            or not settling.any()
            or not (settling | (states == RUN) | (states == OFF)).all()
            or self.cycle - max(self._resting[0], moved) < 2 * period
        ):
            return
        left = (controllers["timeouts"]["settle"] - controllers["timer"])[settling]
        room = min([int(left.min()), *(cycle - self.cycle for cycle in self._events())])
        skipped = room // period * period
        controllers["timer"][settling] += skipped
        self.clock.cycle += skipped
