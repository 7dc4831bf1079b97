"""The ports of a tree builder, from its twin."""

import numpy as np

from relayfab_hw.unit import Unit
from relayfab_model.routing.builder_tables import builder_tables, node_writes
from relayfab_model.routing.router import Router
from relayfab_model.spec.tree_builder import BuilderParameters
from relayfab_model.spec.tree_rule import WEIGHT_ONE
from relayfab_model.topology.graph import Edge, from_edges
from relayfab_model.workload.settings import Workload
from relayfab_model.workload.workload import Batches
from relayfab_sim.testbenches.replay import VectorWriter
from relayfab_sim.tree_builder import BuilderHost, model_plans
from relayfab_synth.bundle import Testbench

_NODES, _TOKENS, _TOP_K, _ROUNDS = 9, 24, 3, 3
_STALL = 0.3


def builder_testbench(unit: Unit, top: str, parameters: BuilderParameters) -> Testbench:
    """Of skewed traffic on a small mesh of as many links as the degree allows."""
    most = (parameters.nodes, parameters.tree_nodes, parameters.depth_limit + 1, _NODES)
    nodes, edges = min(most) if parameters.degree > 1 else 2, list[Edge]()
    for span in (1, 3)[: max(1, parameters.degree // 2)]:
        edges += [Edge(node, node + span) for node in range(nodes - span)]
    topology, stream = from_edges(nodes, edges), np.random.default_rng(0)
    weights = stream.integers(WEIGHT_ONE // 2, 2 * WEIGHT_ONE, len(topology.arcs.tail))
    router = Router(topology, depth_limit=nodes - 1, weights=weights)
    experts, slots = min(parameters.experts, 2 * nodes), parameters.max_pairs
    tokens = min(_TOKENS, parameters.max_tokens)
    workload = Workload(
        "zipf", experts=experts, top_k=min(_TOP_K, slots, experts), tokens_per_node=tokens
    )
    batch = next(iter(Batches(workload, topology, 0)))
    writer = VectorWriter(unit)
    host = BuilderHost(parameters, writer.add_ports, _STALL, compiled=False)
    host.load(node_writes(builder_tables(router, batch.placements, parameters), 1))
    host.run(*model_plans(router, batch, parameters, _ROUNDS, [1]))
    return writer.testbench(top)
