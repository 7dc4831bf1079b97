"""What the model's `baton` expects of each source's tree builder, and a host that drives one."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from relayfab_model.builder.standalone import INPUTS, StandaloneBuilder
from relayfab_model.errors import CheckError
from relayfab_model.relay.host.loading import wire_entries
from relayfab_model.routing.policies.choice import policy_of
from relayfab_model.routing.router import Router
from relayfab_model.routing.trees import ROOT, Trees
from relayfab_model.spec import wire
from relayfab_model.spec.rounds import MAX_LOAD, round_of
from relayfab_model.spec.tree_builder import EMPTY_SLOT, BuilderParameters, descriptor
from relayfab_model.workload.batch import Batch

_PATIENCE_STEPS = 50_000


class Tree(NamedTuple):
    header: int
    replicas: int


@dataclass(frozen=True)
class Plan:
    """One source's part in a batch. A vector of loads is a row for each node of the group."""

    source: int
    descriptor: dict[str, int]
    experts: list[int]
    trees: list[Tree]
    loads: list[list[int]]
    """Its own, after each round but the last."""
    sums: list[list[int]]


def slot_bits(ids: Iterable[int], slots: int) -> int:
    """Side by side, with the negative and the missing empty."""
    filled = [*(int(each) & EMPTY_SLOT for each in ids), *[EMPTY_SLOT] * slots][:slots]
    return sum(each << slot * wire.PAIR_EXPERT.bits for slot, each in enumerate(filled))


def model_plans(
    router: Router, batch: Batch, most: BuilderParameters, rounds: int, sources: Iterable[int]
) -> list[Plan]:
    topology, trees = router.topology, router.route(batch, policy_of("baton"), rounds)
    entries = np.split(wire_entries(trees, topology, most.degree), trees.first[1:-1])
    by_row = dict(zip(trees.token.tolist(), entries, strict=False))
    loads, plans = _loads(router, batch, trees, most.degree, rounds), []
    assert trees.replicas is not None
    for source in sources:
        group, ids, expected = topology.group_of[source], [], []
        experts = np.append(batch.placements[group].expert, -1)
        for row in np.flatnonzero(batch.sources == source).tolist():
            own, replicas = by_row.get(row, np.zeros(0, int)).tolist(), trees.replicas[row]
            header = sum(entry << at * (most.degree + 1) for at, entry in enumerate(own))
            header = header << wire.FIXED_BITS | len(own) << wire.ENTRIES.offset
            header |= int((replicas >= 0).sum()) << wire.PAIRS.offset | source << wire.SOURCE.offset
            header |= int(batch.token_ids[row]) << wire.TOKEN.offset
            ids.append(slot_bits(experts[batch.replicas[row]], most.max_pairs))
            expected.append(Tree(header, slot_bits(replicas, most.max_pairs)))
        within = loads[:, :-1, router.groups[group].members]
        vectors = (_rows(within[source]), _rows(within.sum(axis=0)))
        plans.append(Plan(source, descriptor(len(ids), rounds), ids, expected, *vectors))
    return plans


def _loads(
    router: Router, batch: Batch, trees: Trees, degree: int, rounds: int
) -> NDArray[np.int64]:
    """[source, round, node, port]"""
    nodes, arcs, linked = router.topology.nodes, router.topology.arcs, trees.arc != ROOT
    rows, arc = trees.token[trees.tree_of_entry][linked], trees.arc[linked]
    sources, loads = batch.sources[rows], np.zeros((nodes, rounds, nodes, degree), np.int64)
    own_round = round_of(batch.token_ids[rows], np.bincount(batch.sources)[sources], rounds)
    np.add.at(loads, (sources, own_round, arcs.tail[arc], arcs.port[arc]), 1)
    return loads


def _rows(loads: NDArray[np.int64]) -> list[list[int]]:
    counts = np.minimum(loads, MAX_LOAD).astype("<u2")
    return [[int.from_bytes(row.tobytes(), "little") for row in vector] for vector in counts]


@dataclass
class Outcome:
    trees: list[Tree] = field(default_factory=list)
    loads: list[list[int]] = field(default_factory=list)
    faults: int = 0
    tree_cycles: list[int] = field(default_factory=list)
    """When each was taken, from the batch's start."""


class BuilderHost:
    """Drives a builder's twin as its host and its group would, and shows `watch` every cycle.

    A stream stalls with chance `stall`, and carries noise while it is not valid.
    """

    def __init__(
        self,
        parameters: BuilderParameters,
        watch: Callable[[dict[str, int]], None] = lambda ports: None,
        stall: float = 0,
        *,
        compiled: bool = True,
    ) -> None:
        self.twin = StandaloneBuilder(parameters, compiled=compiled)
        self.parameters, self._watch, self.stall = parameters, watch, stall
        self._inputs, self._stream = dict.fromkeys(INPUTS, 0), np.random.default_rng(0)

    def step(self, **inputs: int) -> dict[str, int]:
        """Inputs stay as they were last set. Returns every port."""
        self._inputs |= inputs
        ports = self._inputs | self.twin.cycle(self._inputs)
        self._watch(ports)
        return ports

    def load(self, writes: Iterable[tuple[int, int]]) -> None:
        for address, word in writes:
            self.step(table_valid=1, table_address=address, table_data=word)
        self._inputs["table_valid"] = 0

    def run(self, plan: Plan) -> Outcome:
        """A round's sum is on offer once its loads have begun to leave."""
        queues = {
            "batch": deque([plan.descriptor]),
            "token": deque({"experts": each} for each in plan.experts),
            "sums": deque[dict[str, int]](),
        }
        outcome, sums, is_new = Outcome(), iter(plan.sums), True
        patience = _PATIENCE_STEPS + 1000 * (len(plan.experts) + len(plan.sums))
        for cycle in range(patience * self.parameters.builder_stages):
            has_begun = not queues["batch"]
            ports = self.step(node=plan.source, **self._offers(queues))
            for name, queue in queues.items():
                if ports[f"{name}_valid"] and ports[f"{name}_ready"]:
                    self._inputs[f"{name}_valid"] = 0
                    queue.popleft()
            if ports["tree_valid"] and ports["tree_ready"]:
                outcome.trees.append(Tree(ports["tree_header"], ports["tree_replicas"]))
                outcome.tree_cycles.append(cycle)
            if ports["loads_valid"] and ports["loads_ready"]:
                if is_new:
                    rows = list(enumerate(next(sums), 1))
                    queues["sums"] += ({"data": row, "last": at == len(rows)} for at, row in rows)
                    outcome.loads.append([])
                outcome.loads[-1].append(ports["loads_data"])
                is_new = bool(ports["loads_last"])
            if has_begun and ports["idle"]:
                outcome.faults = ports["faults"]
                return outcome
        raise CheckError(f"the tree builder stopped after {len(outcome.trees)} trees")

    def _offers(self, queues: Mapping[str, deque[dict[str, int]]]) -> dict[str, int]:
        goes = (self._stream.random(len(queues) + 2) >= self.stall).tolist()
        inputs = {"tree_ready": goes.pop(), "loads_ready": goes.pop()}
        for name, queue in queues.items():
            if queue and (self._inputs[f"{name}_valid"] or goes.pop()):
                inputs |= {f"{name}_{key}": each for key, each in {**queue[0], "valid": 1}.items()}
            elif queue and self.stall:
                inputs |= {f"{name}_{key}": int(self._stream.integers(2)) for key in queue[0]}
        return {name: int(value) for name, value in inputs.items()}
