"""One batch on a fabric: dispatch, the experts, a barrier, and combine."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from relayfab_model.errors import CheckError
from relayfab_model.kernel.record import columns
from relayfab_model.progress import Progress, silent
from relayfab_model.relay.fabric import Fabric
from relayfab_model.relay.history import Phase
from relayfab_model.relay.host.formats import BF16, SUM_FORMATS, Format, Payload, from_bf16, to_bf16
from relayfab_model.relay.host.host import PACE_BITS
from relayfab_model.relay.host.loading import load_hosts
from relayfab_model.relay.host.memory import HostMemory
from relayfab_model.relay.host.planner import STARTING
from relayfab_model.relay.host.values import Expert, expert_outputs, sum_in_order
from relayfab_model.relay.waiting import who_waits
from relayfab_model.routing.load_tree import load_tree
from relayfab_model.routing.trees import Trees
from relayfab_model.spec import wire
from relayfab_model.topology.graph import Topology
from relayfab_model.workload.batch import Batch

Driver = Callable[[HostMemory, int], int]
"""Runs the fabric a little further towards so many packets, and says how many have come."""

CYCLES_BETWEEN_CHECKS = 4096
_MANY_ROUNDS = 20
_VALUES_AT_ONCE = 1 << 24


class Arrivals(NamedTuple):
    """Some tokens at one host, and of their pairs those that are its own."""

    rows: slice
    identities: NDArray[np.int64]
    """[tokens, (this node, source, token)]"""
    values: NDArray[np.float32]
    owners: NDArray[np.int64]
    """[pairs]: each one's token among these."""
    places: NDArray[np.int64]
    """[pairs]: its place among those that the token carried."""
    experts: NDArray[np.int64]
    gates: NDArray[np.float32]


class Exchange:
    """A fabric can run one exchange after another; each takes the next `epoch`.

    `node_map` is the fabric's node for each of the topology's, where the two differ. A reply
    has `hidden` values and `extra_values` more.
    """

    def __init__(
        self,
        fabric: Fabric,
        topology: Topology,
        batch: Batch,
        trees: Trees,
        *,
        hidden: int,
        dispatch_format: Format = BF16,
        extra_values: int = 0,
        epoch: int = 0,
        node_map: NDArray[np.int64] | None = None,
        driver: Driver | None = None,
        progress: Progress = silent,
    ) -> None:
        self.fabric, self.topology, self.trees = fabric, topology, trees
        self.batch = batch.served_by(trees.replicas, topology.group_of)
        self.down = Payload(dispatch_format, hidden)
        self.up = Payload(SUM_FORMATS[fabric.parameters.partial_bits], hidden + extra_values)
        self.loaded = load_hosts(
            self.batch,
            trees,
            topology,
            fabric.parameters,
            down=self.down,
            up=self.up,
            payloads=fabric.payloads,
        )
        self.memory = self.loaded.dispatching
        self._driver = driver or (
            lambda memory, packets: fabric.run(memory, CYCLES_BETWEEN_CHECKS, packets)
        )
        self._progress = progress
        self.node_map = np.arange(topology.nodes) if node_map is None else node_map
        self._hosts = columns(fabric.nodes)["host"]
        self._phase, self._arrivals, self._start = "dispatch", self.memory.delivered, fabric.cycle
        self._sums_due = self.loaded.rounds.planners["sums_due"]
        self.peak_tokens, self.sums_heard = self.loaded.rounds.peak_tokens, self._sums_due
        self._rest_cycles = self.loaded.rounds.longest_cycles
        """How long the hosts may choose to send nothing."""
        deliveries = self.loaded.first_delivery
        self._give_messages(self.loaded.first_message)
        self._tell_hosts(
            node=np.arange(topology.nodes),
            epoch=epoch & wire.EPOCH.largest,
            first_delivery=deliveries[:-1],
            next_delivery=deliveries[:-1],
            end_delivery=deliveries[1:],
        )
        columns(fabric.nodes)["relay"]["control"]["epoch"][self.node_map] = self._ask_hosts("epoch")

    def _tell_hosts(self, **fields: int | NDArray[np.int64]) -> None:
        for name, value in fields.items():
            self._hosts[name][self.node_map] = value

    def _give_messages(self, first: NDArray[np.int64]) -> None:
        self._first_message = first
        self._tell_hosts(first_message=first[:-1], end_message=first[1:])

    def _ask_hosts(self, field: str) -> NDArray[np.int64]:
        values: NDArray[np.int64] = self._hosts[field][self.node_map]
        return values

    @property
    def _chunks(self) -> NDArray[np.int64]:
        """[nodes]: those of each host's own tokens, in this phase."""
        return np.diff(self._first_message) * self.memory.chunks

    @property
    def bounds(self) -> NDArray[np.int64]:
        """[(dispatch, combine), arcs]: the cycles that each takes to carry its payload flits."""
        flits = [self.loaded.dispatching.token_flits, self.loaded.combining.token_flits]
        loads = self.trees.phase_loads(self.topology.arcs) / self.topology.shares
        cycles: NDArray[np.int64] = (np.array(flits)[:, None] * loads).astype(np.int64)
        return cycles

    def set_tokens(self, activations: NDArray[np.float32]) -> None:
        self.loaded.tokens[:] = self.down.format.encode(from_bf16(to_bf16(activations)))

    def start_dispatch(self) -> None:
        self.memory = self.loaded.dispatching
        self._phase, self._arrivals = "dispatch", self.memory.delivered
        self._start = self.fabric.cycle
        self._give_messages(self.loaded.first_message)
        self._tell_hosts(to_dispatch=self._chunks, received=0)
        if self._sums_due.any():
            self._start_rounds()

    def _start_rounds(self) -> None:
        summers = columns(self.fabric.nodes)["relay"]["summer"]
        for name, masks in load_tree(self.topology)._asdict().items():
            summers[name][self.node_map] = masks
        planning = self._sums_due > 0
        fields = self.loaded.rounds.planners | {
            "planning": planning * STARTING,
            "unplanned": planning * self._chunks,
            "next_message": self._first_message[:-1],
            "end_message": self._first_message[1:],
        }
        for name, value in (fields | {"sums": 0, "next_token": 0, "free_cycle": 0}).items():
            self._hosts["planner"][name][self.node_map] = value

    @property
    def _packets(self) -> int:
        """Those that end this phase. Once every host has its sums, no LOADS packet is left."""
        sums = self._sums_due.sum() if self._phase == "dispatch" else 0
        return int(self._arrivals.size + sums)

    def start_combine(self, window: int) -> None:
        self.memory = self.loaded.combining
        self._phase, self._arrivals = "combine", self.memory.returned
        self._arrivals[:] = 0
        self._start = self.fabric.cycle
        self._give_messages(self.loaded.first_result)
        self._tell_hosts(to_collect=self._chunks, window_left=window, received=0)
        self._pace_collects()

    def _pace_collects(self) -> None:
        """Evenly over the time that the busiest link is known to need, and a round trip early.

        Trees that fill every link do so only while all sources keep step. Prices keep any link from
        running ahead in the early rounds, but not from catching up in the late ones, so after many
        rounds the first tokens make the more even end.
        """
        relay, memory = self.fabric.parameters, self.memory
        cycles = self.peak_tokens * (memory.token_flits + 2 * memory.chunks)
        periods = (cycles * (1 << PACE_BITS) / np.maximum(1, self._chunks)).astype(np.int64)
        lead = relay.depth_limit * (2 * self.fabric.longest_delay + relay.chunk_flits)
        self._tell_hosts(
            last_first=self.sums_heard >= _MANY_ROUNDS,
            collect_period=periods,
            collect_due=self._start - lead << PACE_BITS,
            on_spare_lane=0,
        )
        self._rest_cycles = max(self._rest_cycles, int(periods.max()) >> PACE_BITS)

    def dispatch(self) -> int:
        """Returns the cycles until the last host has its last chunk, and its last sum of loads."""
        self.start_dispatch()
        return self._finish()

    def combine(self, window: int) -> int:
        """Returns the cycles until the last source has its last result."""
        self.start_combine(window)
        return self._finish()

    def arrivals(self) -> Iterator[Arrivals]:
        """What reached each host, a block at a time. A host works from that and nothing else."""
        loaded, deliveries = self.loaded, columns(self.memory.deliveries)
        block = max(1, _VALUES_AT_ONCE // self.down.values)
        for node in range(self.topology.nodes):
            self._progress(f"layer {self.batch.layer}: experts", node, self.topology.nodes)
            placement = self.batch.placements[self.topology.group_of[node]]
            first, end = loaded.first_delivery[node : node + 2]
            for start in range(first, end, block):
                rows = slice(start, min(end, start + block))
                pairs, known = loaded.received_pairs[rows], deliveries[rows]
                listed = np.arange(pairs.shape[1]) < known["pairs"][:, None]
                own = listed & (placement.node[pairs["replica"]] == node)
                owners, places = own.nonzero()
                yield Arrivals(
                    rows,
                    np.column_stack([np.full(len(known), node), known["source"], known["token"]]),
                    self.down.decode(loaded.received_values[rows]),
                    owners,
                    places,
                    placement.expert[pairs["replica"][own]],
                    pairs["gate"][own][:, None],
                )

    def reply(self, deliveries: slice | NDArray[np.int64], values: NDArray[np.float32]) -> None:
        self.loaded.received_values[deliveries, : self.up.words] = self.up.format.encode(values)

    def run_experts(self, expert: Expert, seen: list[Arrivals] | None = None) -> None:
        """`seen` keeps the inputs, for a backward pass."""
        for each in self.arrivals():
            with np.errstate(all="ignore"):
                terms = expert_outputs(expert, each.experts, each.values[each.owners]) * each.gates
            self.reply(each.rows, sum_in_order(terms, each.owners, len(each.values)))
            if seen is not None:
                seen.append(each)

    def output(self, results: NDArray[np.uint16] | None = None) -> NDArray[np.float32]:
        """[tokens, values], rounded to BF16. A token's trees are first summed, in their order."""
        results = self.loaded.results if results is None else results
        output = np.zeros((self.batch.tokens, self.up.values), np.float32)
        for first, end in itertools.pairwise(self.loaded.first_result):
            rows, owners = np.unique(self.trees.phases[1].token[first:end], return_inverse=True)
            sums = sum_in_order(self.up.decode(results[first:end]), owners, len(rows))
            output[rows] = from_bf16(to_bf16(sums))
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

    def rows_of(self, sources: NDArray[np.int64], tokens: NDArray[np.int64]) -> NDArray[np.int64]:
        """The batch's row of each source's token."""
        order = np.argsort(self.batch.sources, kind="stable")
        return np.take(order, np.searchsorted(self.batch.sources[order], sources) + tokens)

    def latencies(self) -> NDArray[np.int32]:
        """[(dispatch, combine), tokens with an expert], in cycles, once both are over.

        From a token's first flit at its source to its last at the last of its hosts; and from its
        first COLLECT to the last flit of its result.
        """
        sent, asked = (
            columns(self.loaded.dispatching.messages),
            columns(self.loaded.combining.messages),
        )
        deliveries = columns(self.memory.deliveries)
        first = np.full((2, self.batch.tokens), np.iinfo(np.int64).max)
        last, rows = np.zeros_like(first), self.trees.phases[1].token
        np.minimum.at(first[0], self.trees.token, sent["sent_cycle"])
        np.minimum.at(first[1], rows, asked["asked_cycle"])
        delivered = self.rows_of(deliveries["source"], deliveries["token"])
        np.maximum.at(last[0], delivered, deliveries["arrived_cycle"])
        np.maximum.at(last[1], rows, asked["answered_cycle"])
        return np.array((last + 1 - first)[:, np.unique(rows)], np.int32)

    def phase_is_over(self, received: int | None = None) -> bool:
        """Raises if the phase has stopped, or if it ended with a chunk lost or doubled."""
        fabric, arrivals = self.fabric, self._arrivals
        received = int(self._ask_hosts("received").sum()) if received is None else received
        what = f"{self._phase} of layer {self.batch.layer}"
        planners = self._hosts["planner"]
        if (wrong := planners["wrong"][self.node_map]).any():
            raise CheckError(
                f"in {what}, node {self.topology.name(int(wrong.argmax()))} got a sum of link "
                "loads that differs from the one by which the trees were planned"
            )
        if received < (packets := self._packets):
            self._progress(f"layer {self.batch.layer}: {self._phase}", received, packets)
            # Longer than a flit in flight, a stall, and a round of every waiting COLLECT together.
            relay = fabric.parameters
            retries = relay.ports * relay.cells
            patience = 4 * fabric.longest_delay + 1024 + 4 * retries + self._rest_cycles
            moved = max(self._start, int(columns(fabric.nodes)["moved_cycle"][self.node_map].max()))
            if fabric.cycle - moved > patience:
                if packets > arrivals.size:
                    received -= int(planners["sums"][self.node_map].sum())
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
        if fabric.recorder:
            phase = Phase(
                self._phase, self.batch.layer, self._start, self.node_map, self.phase_cycles
            )
            fabric.recorder.phases.append(phase)
        return True

    def _finish(self) -> int:
        self.fabric.clock.phase_start = self._start
        received = 0
        while not self.phase_is_over(received):
            received = self._driver(self.memory, self._packets)
        return int(self.phase_cycles.max())
