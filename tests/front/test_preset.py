"""The `fpga` preset means one node, whichever command takes it."""

import pytest

import relayfab
from relayfab.units.node import NodeUnit
from relayfab_model.simulation.nodes import NodeSimulation
from relayfab_model.simulation.settings import SimulationSettings

NODES = SimulationSettings(unit="node", preset="fpga", hidden=16, timing_only=True)
TOKENS = relayfab.Workload("uniform", experts=16, top_k=2, tokens_per_node=2)


def test_a_small_run_simulates_the_node_that_is_exported():
    simulated = NodeSimulation(TOKENS, "ring:4", NODES).fabric.node_parameters
    assert simulated == NodeUnit(preset="fpga").design().parameters


def test_a_topology_with_more_levels_than_the_preset_is_refused():
    with pytest.raises(relayfab.InputError, match="needs `levels=2`"):
        NodeSimulation(TOKENS, "splittable:12,degree=2,smallest=3", NODES.but(depth_limit=6))
