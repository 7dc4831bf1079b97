"""Prints the tree builder's cycles a token: `python benchmarks/tree_builder.py [TRACE …]`.

Its twin counts them, and every header is checked against the model's. With `--rtl SIMULATOR`, the
RTL runs in lockstep with the twin, for one source of each row.
"""

import argparse
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from tables import heading, row
from traces import recorded

from relayfab_hw.routing.tree_builder import TreeBuilder
from relayfab_model.errors import CheckError
from relayfab_model.progress import silent
from relayfab_model.routing.builder_tables import builder_tables, node_writes
from relayfab_model.routing.depth import largest_tree
from relayfab_model.routing.router import Router
from relayfab_model.spec.rounds import round_of
from relayfab_model.spec.tree_builder import BuilderParameters
from relayfab_model.topology.load import load_topology
from relayfab_model.workload.settings import Workload
from relayfab_model.workload.workload import Batches
from relayfab_sim.lockstep import in_lockstep
from relayfab_sim.tree_builder import BuilderHost, model_plans

TOKENS, TOP_K, ROUNDS, SOURCES = 256, 8, 16, 4


def measure(
    hosts: list[BuilderHost], router: Router, most: BuilderParameters, workload: Workload
) -> list[object]:
    """From one tree to the next within a round: the mean, the 99th percentile and the worst."""
    batches = Batches(workload, router.topology, 0)
    batch = batches.batch(min(7, len(batches) - 1), router.topology)
    tables, gaps = builder_tables(router, batch.placements, most), []
    plans = model_plans(router, batch, most, ROUNDS, range(0, most.nodes, most.nodes // SOURCES))
    within_rounds = np.diff([round_of(token, TOKENS, ROUNDS) for token in range(TOKENS)]) == 0
    for host, plan in zip(hosts, plans, strict=True):
        host.load(node_writes(tables, plan.source))
        outcome = host.run(plan)
        if (outcome.trees, outcome.loads) != (plan.trees, plan.loads):
            raise CheckError("the builder's headers are not the model's")
        gaps += np.diff(outcome.tree_cycles)[within_rounds].tolist()
    return [
        batch.replicas.shape[1],
        f"{np.mean(gaps):.1f}",
        round(np.percentile(gaps, 99)),
        max(gaps),
    ]


def workloads(traces: list[str]) -> Iterator[tuple[str, str, Workload]]:
    yield "uniform", "contiguous", Workload("uniform", top_k=TOP_K, tokens_per_node=TOKENS)
    for trace in traces:
        ids, experts = recorded(trace)
        for placement in ("contiguous", "balanced"):
            workload = Workload(ids, experts=experts, tokens_per_node=TOKENS, placement=placement)
            yield Path(trace).stem, placement, workload


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*")
    parser.add_argument("--topology", action="append")
    parser.add_argument("--rtl", choices=["icarus", "verilator"])
    parser.add_argument("--builder-stages", type=int, default=1)
    asked = parser.parse_args()
    heading("Topology", "Traffic", "Placement", "Top-k", "Mean", "99th percentile", "Worst")
    for description in asked.topology or ["expander:16,seed=1", "expander:64,seed=1"]:
        router = Router(topology := load_topology(description))
        (depth_limit,) = router.depth_limits
        most = BuilderParameters(
            nodes=topology.nodes,
            degree=topology.ports,
            depth_limit=depth_limit,
            tree_nodes=largest_tree(topology, TOP_K, depth_limit),
            builder_stages=asked.builder_stages,
        )
        with (
            in_lockstep(TreeBuilder(most), "treebuilder", asked.rtl, most, silent)
            if asked.rtl
            else nullcontext()
        ) as lockstep:
            hosts = [BuilderHost(most) for _ in range(SOURCES)]
            if lockstep:
                hosts[0] = BuilderHost(most, lockstep.check_ports)
            for traffic, placement, workload in workloads(asked.traces):
                row([description, traffic, placement, *measure(hosts, router, most, workload)])
        if lockstep:
            print(lockstep.result.verdict)
            if lockstep.result.mismatches:
                raise CheckError(str(lockstep.result.details[0]))


if __name__ == "__main__":
    main()
