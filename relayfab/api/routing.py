"""`route`: link loads under each policy."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from relayfab.api.damage import DamageReport, damage_report
from relayfab.api.fitting import router_for, timeless_network_for
from relayfab.api.options import File
from relayfab.api.tally import GroupLoad, Tally
from relayfab_model.files import check_writable, replacing
from relayfab_model.progress import Progress, silent
from relayfab_model.routing.policies import DEFAULT_POLICY, POLICIES, check_policy
from relayfab_model.routing.tree_file import write_trees
from relayfab_model.routing.weights import save_weights
from relayfab_model.workload.evacuation import Evacuation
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
    """For each policy, and `switch`: the token copies on the busiest directed link.

    A link of half the fastest rate counts each copy twice.
    """
    link_copies: dict[str, int]
    """For each policy: the token copies on all links."""
    links: NDArray[np.int32]
    """[directed links, 2]: (from, to)."""
    loads: dict[str, NDArray[np.int64]]
    """For each policy: the token copies on each of `links`."""
    groups: tuple[GroupLoad, ...] = ()
    """The same figures for each group alone."""
    damage: DamageReport | None = None
    lower_bound: float | None = None
    """No router's busiest link can carry less."""
    all_seeing: float | None = None
    """The busiest link of a router that knows every source's traffic."""
    hottest_node: float = 1.0
    """The copies that the switch delivers to its busiest node, over the mean. A mean of layers."""
    bottleneck_by_class: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each class or rate of link, if there are several, and each policy."""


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
    fail: Sequence[str] | None = None,
    spares: int | None = None,
    retrain: bool | None = None,
    training: str | None = None,
    bounds: bool = True,
    progress: Progress = silent,
) -> RouteResult:
    """Route every layer under `policy`, or under all. `trees` gets that policy's, or `baton`'s."""
    policies = POLICIES if policy is None else (check_policy(policy),)
    for file in (save_link_weights, trees):
        if file is not None:
            check_writable(Path(file))
    network = timeless_network_for(topology, {"fail": fail, "spares": spares})
    graph, evacuation = network.topology, Evacuation(network.homes)
    options = {"depth_limit": depth_limit, "link_weights": link_weights, "retrain": retrain}
    router = router_for(graph, network.healthy, options | {"training": training}, progress)
    progress("reading the trace", 0, 0)
    batches = Batches(workload, network.healthy, seed or 0)

    arcs, tally = graph.arcs, Tally(router, bounds=bounds)
    with ExitStack() as stack:
        tree_file = None if trees is None else stack.enter_context(replacing(Path(trees)))
        for laid_out in batches:
            batch = evacuation.apply(laid_out, network.healthy, graph)
            loads = {}
            for name in policies:
                routed = router.route(batch, name)
                loads[name] = routed.loads(arcs)
                if tree_file and name == (policy or DEFAULT_POLICY):
                    write_trees(tree_file, batch, routed, arcs)
            tally.add(batch, loads)
    if save_link_weights is not None:
        save_weights(Path(save_link_weights), graph, router.weights)
    return RouteResult(
        nodes=graph.nodes,
        layers=len(batches),
        experts=batches.experts,
        tokens=sum(batches.tokens_by_layer),
        deliveries=int(tally.deliveries.sum()),
        row_reuse=batches.row_reuse,
        depth_limit=max(router.depth_limits),
        link_copies={name: int(load.sum()) for name, load in tally.loads.items()},
        links=np.column_stack([arcs.tail, arcs.head]),
        loads=dict(tally.loads),
        bottleneck_by_class=tally.by_class(),
        groups=tally.groups(),
        damage=damage_report(network, graph, network.stand_ins, evacuation.moved),
        **tally.figures(),
    )
