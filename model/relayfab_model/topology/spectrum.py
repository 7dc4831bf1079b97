"""Eigenvalues of the adjacency matrix: how well a graph expands."""

import math
from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from relayfab_model.topology.graph import Topology

_thread_pools = cache(ThreadpoolController)


def one_thread() -> AbstractContextManager[object]:
    """On a busy machine, BLAS's threads spend a hundred times longer waiting than working."""
    limit: AbstractContextManager[object] = _thread_pools().limit(limits=1)
    return limit


def eigenvalues(matrix: NDArray[np.float64]) -> NDArray[np.floating]:
    with one_thread():
        return np.linalg.eigvalsh(matrix)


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
    return float(eigenvalues(adjacency(topology.nodes, edges))[-2])
