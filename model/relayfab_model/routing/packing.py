"""Link weights from the duals of a fractional multicast tree packing, by column generation.

A column is one way for a source to route its sample of uniform tokens. The master mixes each
source's columns so as to least load the busiest link; the tree search prices new ones.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linprog
from scipy.sparse import block_array, csc_array, hstack

from relayfab_model.progress import Progress
from relayfab_model.routing.demand import Demand
from relayfab_model.routing.training import quantised, static_trees, uniform_demand
from relayfab_model.routing.trees import ROOT
from relayfab_model.spec.errors import CheckError, InputError
from relayfab_model.topology.graph import Topology

MAX_ARCS = 1024
_ROUNDS = 32
_FIRST_STEP = 0.15
"""Of the way to the master's duals, which swing from link to link if taken whole."""


class Packing(NamedTuple):
    busiest: float
    """The master's optimum: a load that fractions of the trees found do reach."""
    weights: NDArray[np.int64]


def packed_weights(topology: Topology, progress: Progress) -> NDArray[np.int64]:
    if len(topology.arcs.tail) > MAX_ARCS:
        raise InputError(
            f"--training packing takes a group of up to {MAX_ARCS // 2} links, "
            f"not {len(topology.arcs.tail) // 2}"
        )
    return pack(topology, uniform_demand(topology, np.random.default_rng(0)), progress).weights


def pack(topology: Topology, demand: Demand, progress: Progress) -> Packing:
    """Every node must be the source of some token."""
    shares, nodes = topology.shares, topology.nodes
    weights, busiest = 1 / shares / len(shares), 0.0
    columns, owners = csc_array((len(shares), 0)), np.zeros(0, np.int64)
    for done in range(_ROUNDS):
        progress("packing trees", done, _ROUNDS)
        trees = static_trees(topology, demand, weights, done)
        linked = trees.arc != ROOT
        arcs, sources = trees.arc[linked], demand.sources[trees.token][trees.tree_of_entry][linked]
        found = csc_array((1 / shares[arcs], (arcs, sources)), (len(shares), nodes))
        columns, owners = hstack([columns, found], "csc"), np.append(owners, np.arange(nodes))
        busiest, mix, duals = _master(columns, owners, nodes)
        columns, owners = columns[:, mix > 1e-6], owners[mix > 1e-6]
        weights += _FIRST_STEP / (1 + done / 8) * (duals / shares - weights)
    return Packing(busiest, quantised(weights))


def _master(
    columns: csc_array, owners: NDArray[np.int64], sources: int
) -> tuple[float, NDArray[np.float64], NDArray[np.float64]]:
    arcs, count = columns.shape
    solved = linprog(
        np.append(np.zeros(count), 1),
        A_ub=block_array([[columns, -np.ones((arcs, 1))]]),
        b_ub=np.zeros(arcs),
        A_eq=csc_array((np.ones(count), (owners, np.arange(count))), (sources, count + 1)),
        b_eq=np.ones(sources),
        method="highs-ipm",
    )
    if not solved.success:
        raise CheckError(f"HiGHS could not solve the tree packing: {solved.message}")
    return solved.fun, solved.x[:-1], -solved.ineqlin.marginals
