"""From a finished route or run to what the pictures show."""

from collections.abc import Sequence

import numpy as np

from relayfab.api.runs.result import SimulationResult
from relayfab.api.runs.routed import RouteResult, foremost
from relayfab.api.runs.run import Run
from relayfab.report.findings import Loads, Recording, TokenTree, counted
from relayfab_model.optical.network import Network
from relayfab_model.routing.policies import Policy
from relayfab_model.routing.router import Router
from relayfab_model.routing.trees import ROOT
from relayfab_model.workload.batch import Batch
from relayfab_model.workload.evacuation import Evacuation
from relayfab_model.workload.workload import Batches

_TOKENS_TO_CHOOSE_FROM = 1 << 16


def loads_of(
    network: Network,
    router: Router,
    batches: Batches,
    policies: Sequence[Policy],
    result: RouteResult,
) -> Loads:
    batch = Evacuation(network.homes).apply(next(iter(batches)), network.healthy, router.topology)
    return Loads(
        router.topology,
        result.layers,
        result.tokens,
        result.loads,
        result.bottleneck,
        result.lower_bound,
        result.all_seeing,
        _typical_tree(router, batch, foremost(policies)),
    )


def _typical_tree(router: Router, whole: Batch, policy: Policy) -> TokenTree | None:
    """Of the median size, among tokens that leave their source. Unicasts share only the root."""
    batch = next(whole.by_sources(_TOKENS_TO_CHOOSE_FROM)) if isinstance(policy, str) else whole
    trees = router.route(batch, policy)
    owners, linked = trees.token[trees.tree_of_entry], trees.arc != ROOT
    tokens, sizes = np.unique(owners[linked], return_counts=True)
    if not len(tokens):
        return None
    row = tokens[np.argsort(sizes, kind="stable")[len(tokens) // 2]]
    entries = np.flatnonzero((owners == row) & linked)
    place = {entry: number for number, entry in enumerate(entries.tolist(), 1)}
    same = (whole.sources == batch.sources[row]) & (whole.token_ids == batch.token_ids[row])
    return TokenTree(
        str(policy),
        batch.layer,
        int(same.argmax()),
        [int(batch.sources[row]), *router.topology.arcs.head[trees.arc[entries]].tolist()],
        [-1, *(place.get(parent, 0) for parent in trees.parents()[entries].tolist())],
        [False, *trees.delivers[entries].tolist()],
    )


def recording_of(run: Run, result: SimulationResult) -> Recording:
    layers = f"{result.layers} layers" if result.layers > 1 else f"layer {run.batches.numbers[0]}"
    changes = result.timeline.reconfigurations if result.timeline else ()
    return Recording(
        result.policy,
        f"{layers}, {result.hidden:,} values a token, {result.parameters['cells']} cells a link, "
        f"and {result.cycle_ns:.3g} ns a cycle",
        result.cycle_ns,
        {
            "dispatch": (result.dispatch_cycles, result.bound_cycles),
            "combine": (result.combine_cycles, result.combine_bound_cycles),
        },
        run.history(),
        run.latencies(),
        tuple(
            (each.cause, each.dark_cycle, each.resumed_cycle)
            for each in changes
            if each.resumed_cycle > 0
        ),
    )


def summary_of(result: RouteResult, top_k: int) -> str:
    fabric = f"{result.nodes} nodes" + f" ({result.switches} of them switches)" * bool(
        result.switches
    )
    if len(result.groups) > 1:
        fabric += f", in groups of {' + '.join(str(len(each.nodes)) for each in result.groups)},"
    sentences = [
        f"{fabric} and {counted(len(result.links) // 2, 'working link')}.",
        f"{counted(result.tokens, 'token')} in {counted(result.layers, 'layer')}, each choosing "
        f"{top_k} of {result.experts} experts; the hottest node receives "
        f"{result.hottest_node:.2f} times the mean.",
    ]
    if result.row_reuse != 1:
        sentences.append(f"Each row of the trace is used {result.row_reuse:.3g} times.")
    if damage := result.damage:
        dead, dark = len(damage.vacant_nodes), len(damage.dark_links)
        sentences.append(
            f"Loads are for what the failures leave: {counted(dead, 'dead node')}, "
            f"{counted(dark, 'other dark link')} and "
            f"{counted(len(damage.repaired_nodes), 'spare')} "
            "in use."
        )
    return " ".join(sentences)
