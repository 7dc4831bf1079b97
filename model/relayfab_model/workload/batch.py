"""One layer's tokens laid on a fabric: where each starts, and where each of its experts is."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from relayfab_model.spec import wire
from relayfab_model.spec.errors import InputError
from relayfab_model.topology.graph import Topology
from relayfab_model.workload.placement import Placement, choose_replicas, in_blocks
from relayfab_model.workload.trace import NO_EXPERT, Layer

MAX_TOKENS_PER_NODE = wire.TOKEN.largest + 1
NOWHERE = -1


@dataclass(frozen=True)
class Batch:
    layer: int
    experts: int
    placements: tuple[Placement, ...]
    """One for each group."""
    sources: NDArray[np.int64]
    """[tokens]"""
    token_ids: NDArray[np.int64]
    """[tokens]: a token's place among those of its source. With the source, its identity."""
    replicas: NDArray[np.int64]
    """[tokens, k], or NO_EXPERT."""
    destinations: NDArray[np.int64]
    """[tokens, k]: the node of each choice, or NOWHERE."""
    gates: NDArray[np.float32]
    """[tokens, k]"""

    @property
    def tokens(self) -> int:
        return len(self.sources)

    def deliveries(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each pair of a token and another node that holds one of its experts: (source, node)."""
        nodes = np.sort(self.destinations, axis=1)
        counted = (nodes != NOWHERE) & (nodes != self.sources[:, None])
        counted[:, 1:] &= nodes[:, 1:] != nodes[:, :-1]
        return self.sources[counted.nonzero()[0]], nodes[counted]

    def served_by(self, replicas: NDArray[np.int64] | None, group_of: NDArray[np.int32]) -> "Batch":
        """The same batch, with a router's own choice of replicas if it made one."""
        if replicas is None:
            return self
        destinations = self.destinations.copy()
        for group, placement in enumerate(self.placements):
            rows = group_of[self.sources] == group
            destinations[rows] = np.append(placement.node, NOWHERE)[replicas[rows]]
        return replace(self, replicas=replicas, destinations=destinations)

    def within(self, group: int, nodes: NDArray[np.int64]) -> tuple[NDArray[np.int64], "Batch"]:
        """The rows of a group, and their batch with its sorted `nodes` numbered from 0."""
        rows, placement = np.flatnonzero(np.isin(self.sources, nodes)), self.placements[group]
        destinations = self.destinations[rows]
        return rows, Batch(
            self.layer,
            self.experts,
            (Placement(placement.expert, np.searchsorted(nodes, placement.node)),),
            np.searchsorted(nodes, self.sources[rows]),
            self.token_ids[rows],
            self.replicas[rows],
            np.where(destinations == NOWHERE, NOWHERE, np.searchsorted(nodes, destinations)),
            self.gates[rows],
        )


def members(topology: Topology) -> NDArray[np.int64]:
    return np.flatnonzero(topology.group_of >= 0)


def resampled(layer: Layer, nodes: int, tokens_per_node: int, how: str, seed: int) -> Layer:
    """Each layer has a random stream of its own, so running it alone gives the same rows."""
    stream = np.random.default_rng([seed, layer.number % 2**32])
    rows = len(layer.experts)
    if how == "window":
        starts = stream.integers(rows, size=(nodes, 1))
        drawn = (starts + np.arange(tokens_per_node)).ravel() % rows
    else:
        drawn = stream.integers(rows, size=nodes * tokens_per_node)
    return Layer(layer.number, layer.experts[drawn], layer.gates[drawn])


def lay_out(
    layer: Layer, experts: int, topology: Topology, placements: tuple[Placement, ...]
) -> Batch:
    sources = layer.ranks
    if sources is None:
        sources = in_blocks(len(layer.experts), members(topology))
    order = np.argsort(sources, kind="stable")
    token_ids = np.empty_like(sources)
    token_ids[order] = np.arange(len(order)) - np.searchsorted(sources[order], sources[order])
    if token_ids.max() >= MAX_TOKENS_PER_NODE:
        raise InputError(
            f"a node has {token_ids.max() + 1} tokens in layer {layer.number}; "
            f"the limit is {MAX_TOKENS_PER_NODE}"
        )

    replicas = np.full(layer.experts.shape, NO_EXPERT)
    destinations = np.full(layer.experts.shape, NOWHERE)
    for group, placement in enumerate(placements):
        chosen = (layer.experts != NO_EXPERT) & (topology.group_of[sources] == group)[:, None]
        tokens = chosen.nonzero()[0]
        turns = sources[tokens] + token_ids[tokens]
        replicas[chosen] = choose_replicas(placement, layer.experts[chosen], sources[tokens], turns)
        destinations[chosen] = placement.node[replicas[chosen]]
    return Batch(
        layer.number, experts, placements, sources, token_ids, replicas, destinations, layer.gates
    )


def check_ranks(name: str, layer: Layer, topology: Topology) -> None:
    if layer.ranks is not None:
        for token in np.flatnonzero(~np.isin(layer.ranks, members(topology)))[:1]:
            raise InputError(
                f"{name}, {layer.where(token)}: rank {layer.ranks[token]} is not one of the "
                f"topology's {len(members(topology))} nodes"
            )
