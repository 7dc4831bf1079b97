"""Fits a relay to a topology."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from relayfab.api.options import File, relay_options
from relayfab_model.routing.policies import depth_limit_for, largest_tree
from relayfab_model.spec.errors import InputError
from relayfab_model.spec.parameters import DEFAULTS, LIMITS, RelayParameters, relay_parameters
from relayfab_model.topology.graph import Topology
from relayfab_model.topology.load import load_topology


def topology_for(description: File | Topology, options: Mapping[str, Any]) -> Topology:
    if isinstance(description, Topology):
        return description
    if not isinstance(description, str | PathLike):
        raise InputError(f"a topology is a file or a family, not a {type(description).__name__}")
    latency, rate = options.get("link_latency"), options.get("link_rate")
    return load_topology(description, latency=latency, rate=rate)


def parameters_for(
    topology: Topology, options: Mapping[str, Any], top_k: int = DEFAULTS["max_pairs"]
) -> RelayParameters:
    """What the user left open is made large enough for every tree on this topology."""
    chosen = relay_options(options)
    degree = chosen.setdefault("degree", min(topology.ports, LIMITS["degree"][1]))
    if degree < topology.ports:
        ends = (end for link in topology.links for end in link.ends)
        widest = max(ends, key=lambda end: end.port).node
        raise InputError(
            f"node {topology.name(widest)} has {topology.ports} ports, and the relay's degree is "
            f"{degree} (it can be at most {LIMITS['degree'][1]})"
        )
    if topology.diameter > LIMITS["depth_limit"][1]:
        raise InputError(
            f"the topology's diameter is {topology.diameter}, and a relay's trees can be at most "
            f"{LIMITS['depth_limit'][1]} deep"
        )
    chosen["depth_limit"] = depth_limit_for(topology, chosen.get("depth_limit"))
    chosen.setdefault("max_pairs", top_k)
    largest = largest_tree(topology, chosen["max_pairs"], chosen["depth_limit"])
    chosen.setdefault("tree_nodes", min(largest, LIMITS["tree_nodes"][1]))
    parameters = relay_parameters(**chosen)
    if parameters.tree_nodes <= topology.diameter:
        raise InputError(
            f"--tree-nodes is {parameters.tree_nodes}, and the longest shortest path has "
            f"{topology.diameter + 1} nodes"
        )
    return parameters
