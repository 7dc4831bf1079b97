"""Prints the timing table of docs/tree-builder.md: `python benchmarks/tree_builder.py [TRACE …]`.

The RTL runs on Verilator, and every header that it gives is checked against the model's.
"""

import sys
from pathlib import Path
from statistics import mean

from tables import heading, row

from relayfab_hw.routing.tree_builder import TreeBuilder
from relayfab_model.routing.builder_tables import builder_tables, node_writes
from relayfab_model.routing.policies import largest_tree
from relayfab_model.routing.router import Router
from relayfab_model.spec.errors import CheckError
from relayfab_model.spec.tree_builder import BuilderParameters, builder_parameters
from relayfab_model.topology.load import load_topology
from relayfab_model.workload.workload import Batches, Workload
from relayfab_sim.rtl import running
from relayfab_sim.tree_builder import Driver, model_tokens
from relayfab_synth.verilog import to_verilog

TOKENS = 256
TOKEN_FLITS = 7168 * 16 // 128
SOURCES = (1, 10)


def measure(
    driver: Driver, router: Router, parameters: BuilderParameters, workload: Workload
) -> list[object]:
    batches = Batches(workload, router.topology, 0)
    batch = batches.batch(min(7, len(batches) - 1), router.topology)
    tables = builder_tables(router, batch.placements, parameters)
    expected = model_tokens(router, batch, degree=parameters.degree, slots=parameters.max_pairs)
    counting, building = [], []
    for source in SOURCES:
        driver.load(node_writes(tables, source))
        driver.inputs["node"], start = source, driver.cycles
        driver.count([token.experts for token in expected[source]])
        counting.append(driver.cycles - start)
        for number, token in enumerate(expected[source], 1):
            start = driver.cycles
            if driver.build(token.experts, last=number == TOKENS) != token.tree:
                raise CheckError(f"token {number} of node {source} is not the model's")
            building.append(driver.cycles - start)
    sending = router.loads(batch, "baton").max() * TOKEN_FLITS / TOKENS
    return [round(mean(building)), max(building), round(mean(counting) / TOKENS), round(sending)]


def main(traces: list[str]) -> None:
    heading("Nodes", "Traffic", "Placement", "Mean", "Worst", "First pass", "Sending")
    for nodes in (16, 64):
        router = Router(load_topology(f"expander:{nodes},seed=1"))
        (depth_limit,) = router.depth_limits
        tree_nodes = largest_tree(router.topology, 8, depth_limit)
        parameters = builder_parameters(nodes=nodes, depth_limit=depth_limit, tree_nodes=tree_nodes)
        unit = TreeBuilder(parameters)
        runs = [("uniform", "contiguous")]
        runs += [(trace, placement) for trace in traces for placement in ("contiguous", "balanced")]
        with running(unit, to_verilog(unit, "relayfab_treebuilder"), "verilator") as rtl:
            driver = Driver(rtl)
            for trace, placement in runs:
                workload = Workload(trace, tokens_per_node=TOKENS, placement=placement)
                figures = measure(driver, router, parameters, workload)
                row([nodes, Path(trace).stem, placement, *figures])


if __name__ == "__main__":
    main(sys.argv[1:])
