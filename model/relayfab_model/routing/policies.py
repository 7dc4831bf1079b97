"""The routing policies, and the ideal switch that they are held against."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from relayfab_model.routing.growth import grow_trees, make_scratch
from relayfab_model.routing.minhop import minhop_paths
from relayfab_model.routing.trees import Entries, Trees, join, make_entries
from relayfab_model.spec import wire
from relayfab_model.spec.errors import InputError
from relayfab_model.spec.parameters import check_range
from relayfab_model.spec.tree_rule import DEPTH_SLACK
from relayfab_model.topology.graph import Topology
from relayfab_model.workload.batch import Batch

POLICIES = ("minhop", "static", "baton")
DEFAULT_POLICY = "baton"

Tick = Callable[[int, int], None]
"""Called with (sources done, sources)."""


def check_policy(policy: str) -> str:
    if policy not in POLICIES:
        raise InputError(f"--policy is one of {', '.join(POLICIES)}, not {policy!r}")
    return policy


def depth_limit_for(topology: Topology, chosen: int | None = None) -> int:
    if chosen is None:
        longest_path = max(map(len, topology.groups)) - 1
        roomy = min(topology.diameter + DEPTH_SLACK, longest_path, wire.DEPTH.largest)
        return max(1, topology.diameter, roomy)
    check_range("depth_limit", chosen, 1, topology.nodes + wire.DEPTH.largest)
    if chosen < topology.diameter:
        far = np.unravel_index(topology.hops.argmax(), topology.hops.shape)
        raise InputError(
            f"--depth-limit {chosen} is less than the diameter, {topology.diameter}: no tree could "
            f"join node {topology.name(int(far[0]))} and node {topology.name(int(far[1]))}"
        )
    return chosen


def largest_tree(topology: Topology, top_k: int, depth_limit: int) -> int:
    """The most nodes that any policy puts in one tree."""
    return max(2, min(max(map(len, topology.groups)), 1 + top_k * depth_limit))


def route_minhop(
    topology: Topology, sources: NDArray[np.int64], destinations: NDArray[np.int64], tick: Tick
) -> Trees:
    in_order = np.sort(destinations, axis=1)
    return _by_source(
        sources,
        destinations.shape[1] * (topology.diameter + 1),
        lambda source, rows, entries: minhop_paths(
            topology.arcs, topology.hops, source, rows, in_order, entries
        ),
        tick,
    )


def route_multicast(
    topology: Topology,
    sources: NDArray[np.int64],
    destinations: NDArray[np.int64],
    weights: NDArray[np.int64],
    *,
    depth_limit: int,
    balance: bool,
    tick: Tick = lambda done, total: None,
) -> Trees:
    arcs, hops, scratch = topology.arcs, topology.hops, make_scratch(topology.arcs)
    destinations = np.ascontiguousarray(destinations)
    return _by_source(
        sources,
        largest_tree(topology, destinations.shape[1], depth_limit),
        lambda source, rows, entries: grow_trees(
            arcs, weights, hops, source, rows, destinations, depth_limit, balance, scratch, entries
        ),
        tick,
    )


def _by_source(
    sources: NDArray[np.int64],
    entries_per_token: int,
    route: Callable[[int, NDArray[np.int64], Entries], int],
    tick: Tick,
) -> Trees:
    order = np.argsort(sources, kind="stable")
    nodes, starts, counts = np.unique(sources[order], return_index=True, return_counts=True)
    entries = make_entries(int(counts.max(initial=0)) * entries_per_token)
    parts: list[Entries] = []
    for source, start, count in zip(nodes, starts, counts, strict=True):
        tick(len(parts), len(nodes))
        written = route(int(source), order[start : start + count], entries)
        parts.append(Entries._make(column[:written].copy() for column in entries))
    return join(parts)


def switch_loads(topology: Topology, batch: Batch) -> NDArray[np.float64]:
    """[nodes]: the copies that each sends or receives, whichever is more, over its links."""
    degrees = np.maximum(np.diff(topology.arcs.first), 1)
    copies = [np.bincount(ends, minlength=topology.nodes) for ends in batch.deliveries()]
    loads: NDArray[np.float64] = np.maximum(*copies) / degrees
    return loads
