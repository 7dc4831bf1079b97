"""`route`: link loads under each policy."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from relayfab.api.damage import DamageReport, damage_report
from relayfab.api.fitting import router_for, timeless_network_for
from relayfab.api.options import File
from relayfab_model.files import check_writable, replacing
from relayfab_model.progress import Progress, silent
from relayfab_model.routing.policies import DEFAULT_POLICY, POLICIES, check_policy, switch_loads
from relayfab_model.routing.router import Router
from relayfab_model.routing.tree_file import write_trees
from relayfab_model.routing.weights import save_weights
from relayfab_model.spec.errors import warn
from relayfab_model.workload.batch import Batch
from relayfab_model.workload.evacuation import Evacuation
from relayfab_model.workload.workload import Batches, Traffic


@dataclass(frozen=True, kw_only=True)
class GroupLoad:
    nodes: tuple[int, ...]
    tokens: int
    deliveries: int
    depth_limit: int
    bottleneck: dict[str, float]
    link_copies: dict[str, int]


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
    groups: tuple[GroupLoad, ...] = ()
    """The same figures for each group alone."""
    damage: DamageReport | None = None


class _Tally:
    """Sums over layers. A bottleneck is kept for each group, and last for the whole fabric."""

    def __init__(self, router: Router, policies: Sequence[str]) -> None:
        self._router, graph = router, router.topology
        self.tokens, self.deliveries = np.zeros((2, graph.nodes), np.int64)
        self.loads = {name: np.zeros(len(graph.arcs.tail), np.int64) for name in policies}
        self._peaks = {name: np.zeros(len(graph.groups) + 1, np.int64) for name in policies}
        self._switch_peaks = np.zeros(len(graph.groups) + 1)

    def add_batch(self, batch: Batch) -> None:
        graph = self._router.topology
        self.tokens += np.bincount(batch.sources, minlength=graph.nodes)
        self.deliveries += np.bincount(batch.deliveries()[0], minlength=graph.nodes)
        load = switch_loads(graph, batch)
        peaks = [load[group.members].max() for group in self._router.groups]
        self._switch_peaks += [*peaks, max(peaks)]

    def add_load(self, policy: str, load: NDArray[np.int64]) -> None:
        self.loads[policy] += load
        peaks = [load[group.arcs].max(initial=0) for group in self._router.groups]
        self._peaks[policy] += [*peaks, max(peaks)]

    def bottleneck(self, group: int = -1) -> dict[str, float]:
        peaks = self._peaks | {"switch": self._switch_peaks}
        return {name: each[group].item() for name, each in peaks.items()}

    def groups(self) -> tuple[GroupLoad, ...]:
        return tuple(
            GroupLoad(
                nodes=tuple(group.members.tolist()),
                tokens=int(self.tokens[group.members].sum()),
                deliveries=int(self.deliveries[group.members].sum()),
                depth_limit=self._router.depth_limits[index],
                bottleneck=self.bottleneck(index),
                link_copies={
                    name: int(each[group.arcs].sum()) for name, each in self.loads.items()
                },
            )
            for index, group in enumerate(self._router.groups)
        )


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
    progress: Progress = silent,
) -> RouteResult:
    """Route every layer under `policy`, or under all. `trees` gets that policy's, or `baton`'s."""
    policies = POLICIES if policy is None else (check_policy(policy),)
    for file in (save_link_weights, trees):
        if file is not None:
            check_writable(Path(file))
    network = timeless_network_for(topology, {"fail": fail, "spares": spares})
    graph, evacuation = network.topology, Evacuation(network.homes)
    if len(graph.rates_gbits_per_s) > 1:
        warn("the links' rates differ, and routing treats them as equal")
    options = {"depth_limit": depth_limit, "link_weights": link_weights, "retrain": retrain}
    router = router_for(graph, network.healthy, options, progress)
    progress("reading the trace", 0, 0)
    batches = Batches(workload, network.healthy, seed or 0)

    arcs, tally = graph.arcs, _Tally(router, policies)
    with ExitStack() as stack:
        tree_file = None if trees is None else stack.enter_context(replacing(Path(trees)))
        for laid_out in batches:
            batch = evacuation.apply(laid_out, network.healthy, graph)
            tally.add_batch(batch)
            for name in policies:
                routed = router.route(batch, name)
                tally.add_load(name, routed.loads(arcs))
                if tree_file and name == (policy or DEFAULT_POLICY):
                    write_trees(tree_file, batch, routed, arcs)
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
        bottleneck=tally.bottleneck(),
        link_copies={name: int(load.sum()) for name, load in tally.loads.items()},
        links=np.column_stack([arcs.tail, arcs.head]),
        loads=tally.loads,
        groups=tally.groups(),
        damage=damage_report(network, graph, network.stand_ins, evacuation.moved),
    )
