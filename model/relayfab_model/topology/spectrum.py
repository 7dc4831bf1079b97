"""Eigenvalues of the adjacency matrix: how well a graph expands."""

import math

import numpy as np
from numpy.typing import NDArray

from relayfab_model.topology.graph import Topology


def adjacency(
    nodes: int, edges: NDArray[np.integer], signs: NDArray[np.integer] | int = 1
) -> NDArray[np.float64]:
    """`edges` is [edges, 2]. Parallel edges add up."""
    upper = np.zeros((nodes, nodes))
    np.add.at(upper, tuple(edges.T), signs)
    return upper + upper.T


def ramanujan_bound(degree: int) -> float:
    return 2 * math.sqrt(degree - 1)


def second_eigenvalue(topology: Topology) -> float:
    arcs = topology.arcs
    edges = np.column_stack([arcs.tail, arcs.head])[arcs.tail < arcs.head]
    return float(np.linalg.eigvalsh(adjacency(topology.nodes, edges))[-2])
