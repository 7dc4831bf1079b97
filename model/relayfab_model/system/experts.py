"""How long each node's experts take over a batch."""

import numpy as np
from numpy.typing import NDArray

from relayfab_model.system.roofline import Roofline
from relayfab_model.workload.batch import NOWHERE, Batch

_MATRICES, _BYTES_A_WEIGHT = 3, 2


def _replicas(
    roofline: Roofline, batch: Batch, nodes: int, hidden: int, intermediate: int
) -> tuple[NDArray[np.int32], NDArray[np.intp], NDArray[np.float64]]:
    """Those in use, as `replica × nodes + node`; their tokens; and their seconds.

    An expert is three BF16 matrices of hidden × intermediate, which each replica reads once.
    """
    weights = _MATRICES * hidden * intermediate
    places, tokens = np.unique(_places(batch, nodes), return_counts=True)
    return places, tokens, roofline.seconds(2.0 * weights * tokens, _BYTES_A_WEIGHT * weights)


def _places(batch: Batch, nodes: int) -> NDArray[np.int32]:
    chosen = batch.destinations != NOWHERE
    places: NDArray[np.int32] = batch.replicas[chosen] * nodes + batch.destinations[chosen]
    return places


def expert_seconds(
    roofline: Roofline, batch: Batch, nodes: int, *, hidden: int, intermediate: int
) -> NDArray[np.float64]:
    """[nodes]"""
    places, _, each = _replicas(roofline, batch, nodes, hidden, intermediate)
    return np.bincount(places % nodes, each, nodes).astype(np.float64)


def pair_seconds(
    roofline: Roofline, batch: Batch, nodes: int, *, hidden: int, intermediate: int
) -> NDArray[np.float64]:
    """[tokens, k]: each replica's time, shared equally among its tokens."""
    places, tokens, each = _replicas(roofline, batch, nodes, hidden, intermediate)
    seconds = np.zeros(batch.destinations.shape)
    own = np.searchsorted(places, _places(batch, nodes))
    seconds[batch.destinations != NOWHERE] = (each / tokens)[own]
    return seconds
