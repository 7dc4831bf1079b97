"""Management software: it asks the controllers for changes, and acts on what they report.

It never sees the failures that a run was given. Each method that takes time is a generator, which
yields to let the fabric run for one poll.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from relayfab_model.errors import InputError, Key
from relayfab_model.management.diagnosis import Report, explain
from relayfab_model.management.optical_fabric import OpticalFabric
from relayfab_model.optical.controller import OFF, RUN
from relayfab_model.optical.plant.layout import Layout
from relayfab_model.optical.tables import controller_tables
from relayfab_model.spec import wire
from relayfab_model.spec.optical import FaultKind
from relayfab_model.spec.wiring import End
from relayfab_model.topology.graph import Topology

Steps = Iterator[None]


@dataclass(frozen=True, kw_only=True)
class Reconfiguration:
    """Cycles count from the first dispatch, so those of the power-up are negative."""

    cause: str
    """`regroup` or `fault`."""
    groups: tuple[tuple[int, ...], ...]
    """Those that resumed."""
    epoch: int
    requested_cycle: int
    dark_cycle: int
    resumed_cycle: int
    faults: tuple[str, ...] = ()
    discarded_flits: int = 0
    """Those that reached a port after it had closed."""


class Supervisor:
    def __init__(self, fabric: OpticalFabric, layout: Layout) -> None:
        self._fabric, self._controllers, self._plant = fabric, fabric.controllers, layout.plant
        self._tables = controller_tables(self._plant, fabric.ocs_parameters)
        self._node_map = np.arange(self._plant.positions)
        self._spares = list(range(self._plant.positions, self._plant.nodes))
        self._down: set[End] = set()
        self._epochs = 0
        self.layout = layout
        self.vacant: set[int] = set()
        self.log: list[Reconfiguration] = []
        self._set_timeouts()

    def _set_timeouts(self) -> None:
        fabric, timeouts = self._fabric, self._controllers["timeouts"]
        longest = (1 << fabric.ocs_parameters.timer_bits) - 1
        settle = fabric.optics.switch_cycles + fabric.poll_cycles
        if settle > longest:
            raise InputError(Key("switch_time"), f" is {settle} cycles, and the limit is {longest}")
        timeouts["drain"], timeouts["settle"] = longest, settle
        timeouts["dark"] = fabric.longest_delay
        timeouts["listen"] = 2 * fabric.longest_delay

    @property
    def stand_ins(self) -> dict[int, int]:
        """For each spare in use, counted from 0, its position."""
        positions = self._plant.positions
        return {
            physical - positions: position
            for position, physical in enumerate(self._node_map.tolist())
            if physical >= positions and position not in self.vacant
        }

    def node_map(self, positions: Sequence[int]) -> NDArray[np.int64]:
        """The nodes that hold those of `positions` that are not vacant."""
        return self._node_map[[position for position in positions if position not in self.vacant]]

    def epoch(self, group: range) -> int:
        return int(self._controllers["current"]["epoch"][self.node_map(group)].max())

    def topology(self, group: range | None = None) -> Topology:
        """With the damage that is known in `group`, or in all."""
        within = group or range(self._plant.positions)
        down = {end for end in self._down if end.node in within}
        return self.layout.topology(down, self.vacant & set(within))

    def troubled(self, group: range) -> bool:
        node_map = self.node_map(group)
        answering = (self._controllers["state"][node_map] != OFF).any()
        return bool(self._controllers["fault"]["kind"][node_map].any() or not answering)

    def set_busy(self, group: range, busy: bool | NDArray[np.bool_]) -> None:
        self._controllers["host_busy"][self.node_map(group)] = busy

    def next_epoch(self, groups: Sequence[range]) -> int:
        """One that none of these groups is in, if there is one."""
        used = {*range(self._fabric.first_epoch), *(self.epoch(group) for group in groups)}
        for _ in range(wire.EPOCH.largest + 1):
            self._epochs += 1
            if self._epochs & wire.EPOCH.largest not in used:
                break
        return self._epochs & wire.EPOCH.largest

    def request(
        self, positions: Sequence[int], layout: Layout, epoch: int, *, abort: bool, settle: bool
    ) -> None:
        """A change of group tries every port again, since the light will take other fibres."""
        level_of = {
            position: self._plant.group_sizes.index(len(group))
            for group in layout.partition
            for position in group
        }
        known_down = self._down if layout is self.layout else set()
        for position in set(positions) - self.vacant:
            physical = int(self._node_map[position])
            ends = (End(position, port) for port in self._plant.ports[position])
            usable = [
                end.port
                for end in ends
                if end not in known_down and layout.far[end].node not in self.vacant
            ]
            self._ask(
                physical,
                valid=1,
                level=level_of[position],
                position=position,
                spare=physical != position,
                ports=sum(1 << port for port in usable),
                epoch=epoch,
                abort=abort,
                settle=settle,
            )

    def _until_running(self, positions: Sequence[int]) -> Steps:
        yield
        while (self._controllers["state"][self.node_map(positions)] > RUN).any():
            yield

    def _load_tables(self, positions: Sequence[int]) -> Steps:
        for position in positions:
            self._fabric.write_table(int(self._node_map[position]), self._tables[position])
        while self._fabric.writing:
            yield

    def power_up(self) -> Steps:
        positions = range(self._plant.positions)
        yield from self._load_tables(positions)
        epoch = self._fabric.first_epoch
        self.request(positions, self.layout, epoch, abort=True, settle=bool(self._plant.switches))
        yield from self._until_running(positions)
        for group in self.layout.partition:
            yield from self.mend(group)

    def regroup(self, layout: Layout, epoch: int, requested_cycle: int) -> Steps:
        """Finishes a change that has been requested of every group that `layout` does not keep.

        Groups that merge share no link, so only management can know that both have drained.
        """
        groups = [group for group in layout.partition if group not in self.layout.partition]
        positions = [position for group in groups for position in group]
        node_map, controllers = self.node_map(positions), self._controllers
        while not ((controllers["drained"] == 1) | (controllers["state"] == OFF))[node_map].all():
            yield
        controllers["proceed"][node_map], dark_cycle = 1, self._fabric.cycle
        yield from self._until_running(positions)
        controllers["proceed"][node_map] = 0
        self.layout = layout
        self._down = {end for end in self._down if end.node not in set(positions)}
        self.log.append(
            Reconfiguration(
                cause="regroup",
                groups=tuple(map(tuple, groups)),
                epoch=epoch,
                requested_cycle=requested_cycle,
                dark_cycle=dark_cycle,
                resumed_cycle=self._fabric.cycle,
            )
        )

    def mend(self, group: range) -> Steps:
        """Until no controller reports a fault: give up the batch, and resume without the part."""
        while self.troubled(group):
            noticed = self._fabric.cycle
            while self._fabric.cycle <= noticed + self._fabric.longest_delay:  # for the far ends
                yield
            dead, far = self._useless_nodes(group), self.layout.far
            reports = [
                report
                for report in self._reports(group)
                if not {report.end.node, far[report.end].node} & dead.keys()
            ]
            faults = explain(self.layout, reports, dead)
            self._down |= {end for report in reports for end in (report.end, far[report.end])}
            repaired = self._replace(dead)
            self.topology(group)  # refuses a group that is in pieces

            yield from self._load_tables(repaired)
            epoch, dark_cycle = self.next_epoch([group]), self._fabric.cycle
            discarded = self._discarded(group)
            self.request(group, self.layout, epoch, abort=True, settle=bool(repaired))
            yield from self._until_running(group)
            self.log.append(
                Reconfiguration(
                    cause="fault",
                    groups=(tuple(position for position in group if position not in self.vacant),),
                    epoch=epoch,
                    requested_cycle=noticed,
                    dark_cycle=dark_cycle,
                    resumed_cycle=self._fabric.cycle,
                    faults=tuple(faults),
                    discarded_flits=int(np.maximum(0, self._discarded(group) - discarded).sum()),
                )
            )

    def _useless_nodes(self, group: range) -> dict[int, int]:
        """By position: those that do not answer, and spares that have no link."""
        silent, alone = self._controllers["state"] == OFF, self._controllers["port_enable"] == 0
        node_map = {position: int(self._node_map[position]) for position in group}
        return {
            position: node
            for position, node in node_map.items()
            if position not in self.vacant and (silent[node] or (alone[node] and node != position))
        }

    def _replace(self, dead: dict[int, int]) -> list[int]:
        """Returns the positions that get a spare."""
        repaired = list(dead)[: len(self._spares)]
        for position, node in dead.items():
            # A spare that still answers must let go of the position's switches.
            self._ask(node, valid=1, abort=1, spare=0, level=0, ports=0, settle=0)
            if position in repaired:
                self._node_map[position] = self._spares.pop(0)
            else:
                self.vacant.add(position)
        return repaired

    def _ask(self, node: int, **change: int) -> None:
        for name, value in change.items():
            self._controllers["change"][name][node] = value

    def _discarded(self, group: range) -> NDArray[np.int64]:
        counts: NDArray[np.int64] = self._controllers["discarded"][self.node_map(group)]
        return counts

    def _reports(self, group: range) -> list[Report]:
        return [
            Report(End(position, port), FaultKind(kind), switch, End(heard, heard_port))
            for position in group
            for port, (kind, switch, heard, heard_port) in enumerate(
                self._controllers["fault"][self._node_map[position]].tolist()
            )
            if kind
        ]
