"""`route`: link loads under each policy."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from relayfab.api.fitting import topology_for
from relayfab.api.options import File
from relayfab_model.files import check_writable, replacing
from relayfab_model.progress import Progress, silent
from relayfab_model.routing.policies import DEFAULT_POLICY, POLICIES, check_policy, switch_load
from relayfab_model.routing.router import Router
from relayfab_model.routing.tree_file import write_trees
from relayfab_model.routing.weights import save_weights
from relayfab_model.spec.errors import warn
from relayfab_model.workload.workload import Batches, Traffic


@dataclass(frozen=True, kw_only=True)
class RouteResult:
    """Counts are summed over layers."""

    nodes: int
    layers: int
    experts: int
    tokens: int
    deliveries: int
    """Pairs of a token and another node that holds one of its experts."""
    row_reuse: float
    """How many times each row of the trace was used, on average."""
    depth_limit: int
    bottleneck: dict[str, float]
    """For each policy, and `switch`: the token copies on the busiest directed link."""
    link_copies: dict[str, int]
    """For each policy: the token copies on all links."""
    links: NDArray[np.int32]
    """[directed links, 2]: (from, to)."""
    loads: dict[str, NDArray[np.int64]]
    """For each policy: the token copies on each of `links`."""


def route(
    workload: Traffic,
    topology: File,
    *,
    policy: str | None = None,
    seed: int | None = None,
    depth_limit: int | None = None,
    link_weights: File | None = None,
    save_link_weights: File | None = None,
    trees: File | None = None,
    progress: Progress = silent,
) -> RouteResult:
    """Route every layer under `policy`, or under all. `trees` gets that policy's, or `baton`'s."""
    policies = POLICIES if policy is None else (check_policy(policy),)
    for file in (save_link_weights, trees):
        if file is not None:
            check_writable(Path(file))
    graph = topology_for(topology, {})
    if len(graph.rates_gbits_per_s) > 1:
        warn("the links' rates differ, and routing treats them as equal")
    router = Router(graph, depth_limit=depth_limit, weights_file=link_weights, progress=progress)
    progress("reading the trace", 0, 0)
    batches = Batches(workload, graph, seed or 0)

    arcs = graph.arcs
    loads = {name: np.zeros(len(arcs.tail), np.int64) for name in policies}
    bottleneck: dict[str, float] = dict.fromkeys((*policies, "switch"), 0)
    deliveries = 0
    with ExitStack() as stack:
        tree_file = None if trees is None else stack.enter_context(replacing(Path(trees)))
        for batch in batches:
            deliveries += len(batch.deliveries()[0])
            bottleneck["switch"] += switch_load(graph, batch)
            for name in policies:
                routed = router.route(batch, name)
                load = routed.loads(arcs)
                loads[name] += load
                bottleneck[name] += int(load.max(initial=0))
                if tree_file and name == (policy or DEFAULT_POLICY):
                    write_trees(tree_file, batch, routed, arcs)
    if save_link_weights is not None:
        save_weights(Path(save_link_weights), graph, router.weights)
    return RouteResult(
        nodes=graph.nodes,
        layers=len(batches),
        experts=batches.experts,
        tokens=sum(batches.tokens_by_layer),
        deliveries=deliveries,
        row_reuse=batches.row_reuse,
        depth_limit=router.depth_limit,
        bottleneck=bottleneck,
        link_copies={name: int(load.sum()) for name, load in loads.items()},
        links=np.column_stack([arcs.tail, arcs.head]),
        loads=loads,
    )
