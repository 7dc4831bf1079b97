"""Link weights, trained on uniform traffic: no trace is ever seen here."""

import numpy as np
from numpy.typing import NDArray

from relayfab_model.progress import Progress
from relayfab_model.routing.policies import depth_limit_for, route_multicast
from relayfab_model.spec.tree_rule import MAX_WEIGHT, WEIGHT_ONE
from relayfab_model.topology.graph import Topology

METHOD = 1
"""Raise it when training changes, so that cached weights are trained again."""

_ROUNDS = 48
_DRAWS = 8
_TOKENS_PER_ROUND = 4096
_FIRST_STEP = 0.3


def train_weights(topology: Topology, progress: Progress) -> NDArray[np.int64]:
    """[arcs], for one group. Multiplicative updates: a link with more than the mean gets dearer.

    Each round routes fresh tokens, and the step shrinks so that their noise averages out.
    """
    stream = np.random.default_rng(0)
    arcs, depth_limit = topology.arcs, depth_limit_for(topology)
    per_node = max(8, _TOKENS_PER_ROUND // topology.nodes)
    sources = np.repeat(np.arange(topology.nodes), per_node)

    def relative(values: NDArray[np.float64]) -> NDArray[np.float64]:
        result: NDArray[np.float64] = values * len(values) / values.cumsum()[-1]
        return result

    def quantised(weights: NDArray[np.float64]) -> NDArray[np.int64]:
        return np.clip(np.rint(weights * WEIGHT_ONE), 1, MAX_WEIGHT).astype(np.int64)

    weights = np.ones(len(arcs.tail))
    for done in range(_ROUNDS):
        progress("training link weights", done, _ROUNDS)
        destinations = stream.choice(topology.nodes, (len(sources), _DRAWS))
        trees = route_multicast(
            topology,
            sources,
            destinations,
            quantised(weights),
            depth_limit=depth_limit,
            balance=False,
        )
        excess = np.clip(relative(trees.loads(arcs).astype(np.float64)) - 1, -1, 1)
        weights = relative(weights * np.exp(_FIRST_STEP / (1 + done / 8) * excess))
    return quantised(weights)
