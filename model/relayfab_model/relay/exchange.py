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
    """A fabric can run one exchange after another; each takes the next `epoch`.

    `seats` is the fabric's node for each of the topology's, where the two differ.
    """

    def __init__(
        self,
        fabric: Fabric,
        topology: Topology,
        batch: Batch,
        trees: Trees,
        *,
        hidden: int,
        epoch: int = 0,
        seats: NDArray[np.int64] | None = None,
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
        self.seats = np.arange(topology.nodes) if seats is None else seats
        self._hosts = columns(fabric.nodes)["host"]
        self._phase, self._arrivals, self._start = "dispatch", self.memory.delivered, fabric.cycle
        messages, deliveries = self.loaded.first_message, self.loaded.first_delivery
        self._chunks = np.diff(messages) * self.memory.chunks
        self._tell_hosts(
            node=np.arange(topology.nodes),
            epoch=epoch & wire.EPOCH.largest,
            first_message=messages[:-1],
            end_message=messages[1:],
            first_delivery=deliveries[:-1],
            next_delivery=deliveries[:-1],
            end_delivery=deliveries[1:],
        )
        columns(fabric.nodes)["relay"]["control"]["epoch"][self.seats] = self._ask_hosts("epoch")

    def _tell_hosts(self, **fields: int | NDArray[np.int64]) -> None:
        for name, value in fields.items():
            self._hosts[name][self.seats] = value

    def _ask_hosts(self, field: str) -> NDArray[np.int64]:
        values: NDArray[np.int64] = self._hosts[field][self.seats]
        return values

    @property
    def bounds(self) -> NDArray[np.int64]:
        """[arcs]: the payload flits that cross each in one phase."""
        return self.trees.loads(self.topology.arcs) * self.memory.token_flits

    def set_tokens(self, activations: NDArray[np.float32]) -> None:
        self.loaded.tokens[:] = to_bf16(activations)

    def start_dispatch(self) -> None:
        self._phase, self._arrivals = "dispatch", self.memory.delivered
        self._start = self.fabric.cycle
        self._tell_hosts(to_dispatch=self._chunks, received=0)

    def start_combine(self, window: int) -> None:
        self._phase, self._arrivals = "combine", self.memory.returned
        self._start = self.fabric.cycle
        self._tell_hosts(to_collect=self._chunks, window_left=window, received=0)

    def dispatch(self) -> int:
        """Returns the cycles until the last host has its last chunk."""
        self.start_dispatch()
        return self._finish()

    def combine(self, window: int) -> int:
        """Returns the cycles until the last source has its last result."""
        self.start_combine(window)
        return self._finish()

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

    @property
    def hosts_done(self) -> NDArray[np.bool_]:
        """[nodes]: those that have all their results."""
        done: NDArray[np.bool_] = self._ask_hosts("received") == self._chunks
        return done & (self._phase == "combine")

    @property
    def phase_cycles(self) -> NDArray[np.int64]:
        """[nodes]: from the start of the latest phase until each host had its last packet."""
        cycles = self._ask_hosts("received_cycle") + 1 - self._start
        return np.where(self._ask_hosts("received"), cycles, 0)

    def phase_is_over(self, received: int | None = None) -> bool:
        """Raises if the phase has stopped, or if it ended with a chunk lost or doubled."""
        fabric, arrivals = self.fabric, self._arrivals
        received = int(self._ask_hosts("received").sum()) if received is None else received
        what = f"{self._phase} of layer {self.batch.layer}"
        if received < arrivals.size:
            self._progress(f"layer {self.batch.layer}: {self._phase}", received, arrivals.size)
            # Longer than a flit in flight, a stall, and a round of every waiting COLLECT together.
            patience = (
                4 * fabric.longest_delay
                + 1024
                + 4 * fabric.parameters.ports * fabric.parameters.cells
            )
            moved = max(self._start, int(columns(fabric.nodes)["moved_cycle"][self.seats].max()))
            if fabric.cycle - moved > patience:
                raise CheckError(
                    f"{what} stopped at cycle {moved}, with {received} of {arrivals.size} chunks "
                    f"at their hosts:\n{who_waits(fabric)}"
                )
            return False
        if (arrivals != 1).any() or self._ask_hosts("strays").any():
            raise CheckError(
                f"{what} lost {(arrivals == 0).sum()} chunks, doubled {(arrivals > 1).sum()}, "
                f"and misdirected {self._ask_hosts('strays').sum()}"
            )
        return True

    def _finish(self) -> int:
        self.fabric.clock.phase_start = self._start
        received = 0
        while not self.phase_is_over(received):
            received = self._driver(self.memory, self._arrivals.size)
        return int(self.phase_cycles.max())
