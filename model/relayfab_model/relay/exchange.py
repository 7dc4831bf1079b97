"""One batch on a fabric: dispatch, the experts, a barrier, and combine."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from relayfab_model.kernel.record import columns
from relayfab_model.progress import Progress, silent
from relayfab_model.relay.fabric import Fabric
from relayfab_model.relay.host.loading import load_hosts
from relayfab_model.relay.host.memory import HostMemory
from relayfab_model.relay.host.values import Expert, from_bf16, gated_outputs, sum_in_order, to_bf16
from relayfab_model.relay.waiting import who_waits
from relayfab_model.routing.trees import Trees
from relayfab_model.spec import wire
from relayfab_model.spec.errors import CheckError
from relayfab_model.topology.graph import Topology
from relayfab_model.workload.batch import Batch

Driver = Callable[[HostMemory, int], int]
"""Runs the fabric a little further towards so many packets, and says how many have come."""

_CYCLES_BETWEEN_CHECKS = 4096
_VALUES_AT_ONCE = 1 << 24


class Exchange:
    """A fabric can run one exchange after another; each takes the next `epoch`."""

    def __init__(
        self,
        fabric: Fabric,
        topology: Topology,
        batch: Batch,
        trees: Trees,
        *,
        hidden: int,
        epoch: int = 0,
        driver: Driver | None = None,
        progress: Progress = silent,
    ) -> None:
        self.fabric, self.topology, self.batch, self.trees = fabric, topology, batch, trees
        self.loaded = load_hosts(
            batch, trees, topology, fabric.parameters, hidden=hidden, payloads=fabric.payloads
        )
        self.memory = self.loaded.memory
        self._driver = driver or (
            lambda memory, packets: fabric.run(memory, _CYCLES_BETWEEN_CHECKS, packets)
        )
        self._progress = progress
        self._hosts = hosts = columns(fabric.nodes)["host"]
        messages, deliveries = self.loaded.first_message, self.loaded.first_delivery
        hosts["first_message"], hosts["end_message"] = messages[:-1], messages[1:]
        hosts["first_delivery"], hosts["end_delivery"] = deliveries[:-1], deliveries[1:]
        hosts["next_delivery"] = deliveries[:-1]
        hosts["epoch"] = epoch & wire.EPOCH.largest
        columns(fabric.nodes)["relay"]["control"]["epoch"] = hosts["epoch"]

    def set_tokens(self, activations: NDArray[np.float32]) -> None:
        self.loaded.tokens[:] = to_bf16(activations)

    def start_dispatch(self) -> None:
        self._hosts["to_dispatch"] = np.diff(self.loaded.first_message) * self.memory.chunks

    def start_combine(self, window: int) -> None:
        self._hosts["to_collect"] = np.diff(self.loaded.first_message) * self.memory.chunks
        self._hosts["window_left"] = window

    def dispatch(self) -> int:
        """Returns the cycles until the last host has its last chunk."""
        self.start_dispatch()
        return self._finish("dispatch", self.memory.delivered)

    def combine(self, window: int) -> int:
        """Returns the cycles until the last source has its last result."""
        self.start_combine(window)
        return self._finish("combine", self.memory.returned)

    def run_experts(self, expert: Expert) -> None:
        """Each host works from the pairs and values that reached it, and from nothing else."""
        loaded, counts = self.loaded, columns(self.memory.deliveries)["pairs"]
        block = max(1, _VALUES_AT_ONCE // loaded.tokens.shape[1])
        for node in range(self.topology.nodes):
            self._progress(f"layer {self.batch.layer}: experts", node, self.topology.nodes)
            placement = self.batch.placements[self.topology.group_of[node]]
            first, end = loaded.first_delivery[node : node + 2]
            for start in range(first, end, block):
                rows = slice(start, min(end, start + block))
                pairs, values = loaded.received_pairs[rows], loaded.received_values[rows]
                listed = np.arange(pairs.shape[1]) < counts[rows, None]
                own = listed & (placement.node[pairs["replica"]] == node)
                owners = own.nonzero()[0]
                ids = placement.expert[pairs["replica"][own]]
                terms = gated_outputs(expert, ids, pairs["gate"][own], from_bf16(values[owners]))
                values[:] = sum_in_order(terms, owners, len(values))

    def output(self, results: NDArray[np.uint16] | None = None) -> NDArray[np.float32]:
        """[tokens, hidden], from each tree's result. Unicast replies are summed in node order."""
        results = self.loaded.results if results is None else results
        output = np.zeros(self.loaded.tokens.shape, np.float32)
        for first, end in zip(
            self.loaded.first_message, self.loaded.first_message[1:], strict=False
        ):
            rows, owners = np.unique(self.trees.token[first:end], return_inverse=True)
            output[rows] = from_bf16(sum_in_order(from_bf16(results[first:end]), owners, len(rows)))
        return output

    def _finish(self, phase: str, arrivals: NDArray[np.uint8]) -> int:
        fabric, packets = self.fabric, arrivals.size
        start = fabric.clock.phase_start = fabric.cycle
        self._hosts["received"] = received = 0
        # Longer than a flit in flight, a stall, and a round of every waiting COLLECT together.
        patience = (
            fabric.longest_delay + 1024 + 4 * fabric.parameters.ports * fabric.parameters.cells
        )
        while received < packets:
            self._progress(f"layer {self.batch.layer}: {phase}", received, packets)
            received = self._driver(self.memory, packets)
            moved = max(start, int(columns(fabric.nodes)["moved_cycle"].max()))
            if received < packets and fabric.cycle - moved > patience:
                raise CheckError(
                    f"{phase} of layer {self.batch.layer} stopped at cycle {moved}, with "
                    f"{received} of {packets} chunks at their hosts:\n{who_waits(fabric)}"
                )
        if (arrivals != 1).any() or self._hosts["strays"].any():
            raise CheckError(
                f"{phase} of layer {self.batch.layer} lost {(arrivals == 0).sum()} chunks, doubled "
                f"{(arrivals > 1).sum()}, and misdirected {self._hosts['strays'].sum()}"
            )
        return int(self._hosts["received_cycle"].max()) + 1 - start if packets else 0
