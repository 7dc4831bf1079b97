"""A trace as an array, read once: reading takes longer than routing."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

import relayfab


@cache
def recorded(trace: str) -> tuple[NDArray[np.int32], int]:
    """[tokens, layers, k], and the number of experts. A layer that is cut short is left out."""
    read = relayfab.trace(trace)
    whole = [ids for ids in read.topk_idx.values() if len(ids) == read.by_layer[0].tokens]
    return np.stack(whole, axis=1), read.experts
