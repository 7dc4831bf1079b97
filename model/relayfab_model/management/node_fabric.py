"""Whole nodes, joined by the plant's light. Software has only their registers and memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from relayfab_model.dma.queue import Plan
from relayfab_model.errors import CheckError, InputError, Key
from relayfab_model.kernel.record import columns
from relayfab_model.management.driver import Driver
from relayfab_model.management.optical_fabric import OpticalFabric
from relayfab_model.node.cycle_loop import make_whole_nodes, run_whole_nodes
from relayfab_model.node.manager import Access
from relayfab_model.node.memory import Regions
from relayfab_model.node.node import WholeNode, build_node
from relayfab_model.node.probe import make_node_probe
from relayfab_model.node.register_file import decoder_of
from relayfab_model.optical.controller import Controller
from relayfab_model.optical.plant.layout import Layout
from relayfab_model.optical.tables import Table, node_words
from relayfab_model.relay.cycle_loop import Node
from relayfab_model.relay.parts.ram import RamPlan
from relayfab_model.spec import link
from relayfab_model.spec.node import NodeParameters
from relayfab_model.spec.node_registers import TIMEOUTS, node_registers
from relayfab_model.spec.wiring import FULL_PACE

Words = NDArray[np.uint16]
_CHANGE = ("level", "epoch", "spare", "abort", "settle", "position")


class NodeFabric(OpticalFabric):
    """`controllers` is software's copy. A poll writes its changes, and reads it anew."""

    has_tables = True
    first_epoch = 1
    """Until its first change, every node's frames name position 0 in epoch 0."""

    def __init__(
        self,
        layout: Layout,
        node: NodeParameters,
        *,
        memory_cycles: int,
        switch_cycles: int,
        stall: float = 0.0,
        seed: int = 0,
    ) -> None:
        assert node.dma_shape
        self.node_parameters, self.shape, self.memory_cycles = node, node.dma_shape, memory_cycles
        super().__init__(
            layout,
            node.relay,
            switch_cycles=switch_cycles,
            stall=stall,
            seed=seed,
            ocs=node.optical,
        )
        if any(cable.pace < FULL_PACE for cable in self.cables):
            raise InputError(Key("unit", "node"), " needs links that all have one rate")
        self.longest_delay += node.link.latency_cycles
        count = len(self.nodes)
        self.controllers, self._known = (columns(Controller.array(count)) for _ in range(2))
        self._rings = np.zeros((count, Driver.ring_bytes(self.shape) // 2), np.uint16)
        self._memory = columns(self.wholes.at)["memory"]
        self._memory["latency_cycles"], self._memory["rows"][:, 0] = memory_cycles, np.arange(count)
        self._memory["sizes"][:, 0] = self._rings[0].nbytes
        self._buffers = [[self._rings, self._rings] for _ in range(count)]
        self._share_out()
        self.drivers = [
            Driver(self.shape, rings, cycles)
            for rings, cycles in zip(self._rings, self._memory["completed_cycles"], strict=True)
        ]
        self._no_probe: Any = make_node_probe(0, self.flit_words)

    def _build_nodes(self, count: int, plan: RamPlan, slots: int) -> list[Node]:
        nodes, built, own = (
            super()._build_nodes(count, plan, slots),
            WholeNode.array(1),
            Plan(plan, self.shape),
        )
        build_node(built[0], own, self.node_parameters)
        decoder = decoder_of(node_registers(self.node_parameters))
        self.wholes = make_whole_nodes(built, count, own.items, decoder)
        return nodes

    def make_probe(self) -> Any:
        return make_node_probe(len(self.nodes), self.flit_words)

    def _clear(self, probe: Any) -> None:
        """Each cycle overwrites all of it."""

    def compile(self) -> None:
        self._run(*self._shares[0], self._no_probe, 0, 0)

    def _run(
        self, members: NDArray[np.int64], memory: Any, probe: Any, cycles: int, packets: int
    ) -> int:
        state = (self._clocks, self.nodes, members, self.memories, self._optical, self.wholes)
        run_whole_nodes(*state, memory, probe, cycles)
        return 0

    def map_buffers(self, node: int, tag: int, buffers: Words, row: int, size: int) -> None:
        """So many bytes answer, whether or not the `row` of `buffers` stores them all."""
        self._buffers[node][tag] = buffers
        self._memory["rows"][node, 1 + tag], self._memory["sizes"][node, 1 + tag] = row, size
        self._share_out()

    def _share_out(self) -> None:
        alike: dict[tuple[int, ...], list[int]] = {}
        for node, own in enumerate(self._buffers):
            alike.setdefault(tuple(map(id, own)), []).append(node)
        self._shares = [
            (np.array(nodes), Regions(self._rings, *self._buffers[nodes[0]]))
            for nodes in alike.values()
        ]

    def write_table(self, node: int, table: Table) -> None:
        self.drivers[node].write_tables(node_words(table))

    @property
    def writing(self) -> bool:
        return any(driver.accesses for driver in self.drivers)

    @property
    def outage_cycles(self) -> int:
        """A neighbour may listen for its whole time-out, and then the link must open."""
        return self._relock_cycles + 8 * self.longest_delay + 2 * self.poll_cycles

    @property
    def _relock_cycles(self) -> int:
        adapter = self.node_parameters.link
        return adapter.lock_cycles + (link.MISSES_TO_UNLOCK + 1) * adapter.frame.words

    def poll(self) -> None:
        """It lasts until every access has been answered."""
        for node in np.flatnonzero(self.controllers != self._known).tolist():
            self._tell(self.drivers[node], self.controllers[node], self._known[node])
        for driver, view in zip(self.drivers, self.controllers, strict=True):
            driver.look(view)
        self.play()
        self.controllers[self._hardware["reset"] != 0] = 0
        self.controllers["change"]["valid"] = 0
        self._known[:] = self.controllers

    def _tell(self, driver: Driver, wanted: Any, known: Any) -> None:
        if wanted["timeouts"] != known["timeouts"]:
            # Frames of the old neighbours are still on their way when a switch has moved.
            longer = {"settle": self.longest_delay, "listen": self._relock_cycles}
            timeouts = {
                name: int(wanted["timeouts"][name]) + longer.get(name, 0) for name in TIMEOUTS
            }
            for name, cycles in (timeouts | {"outage": self.outage_cycles}).items():
                if cycles >> self.ocs_parameters.timer_bits:
                    bits = Key("timer_bits", cycles.bit_length())
                    raise InputError(f"the {name} time-out is {cycles:,} cycles, and needs ", bits)
                driver.write(f"optical.{name}", cycles)
        if wanted["proceed"] != known["proceed"]:
            driver.write("optical.proceed", int(wanted["proceed"]))
        if (change := wanted["change"])["valid"]:
            driver.write("optical.ports", int(change["ports"]))
            driver.write("optical.change", **{name: int(change[name]) for name in _CHANGE})

    def play(self) -> None:
        """The drivers' accesses, and any that their answers lead to. A dead node answers none."""
        while self.writing:
            lists = [driver.take_accesses() for driver in self.drivers]
            accesses = columns(Access.array(len(lists), max(map(len, lists)) + 1))
            for row, own in zip(accesses, lists, strict=True):
                row[: len(own)] = [(each.address, each.word, each.strobes, 0) for each in own]
            self.wholes = self.wholes._replace(accesses=accesses)
            managers = columns(self.wholes.at)["manager"]
            managers["posted"], managers["offered"], managers["answered"] = (
                list(map(len, lists)),
                0,
                0,
            )
            while (
                (managers["answered"] < managers["posted"]) & (self._hardware["reset"] == 0)
            ).any():
                super().poll()
            for node, answered in enumerate(managers["answered"].tolist()):
                for access, (_, word, _, response) in zip(
                    lists[node], accesses[node, :answered].tolist(), strict=False
                ):
                    if bool(response) != access.is_refused:
                        answer = "refused" if response else "did not refuse"
                        raise CheckError(
                            f"node {node} {answer} an access to its register {access.address:#x}"
                        )
                    if access.then:
                        access.then(word)
