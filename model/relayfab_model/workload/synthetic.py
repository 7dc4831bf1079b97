"""Seeded traffic with no trace behind it."""

import numpy as np

from relayfab_model.spec.errors import InputError
from relayfab_model.spec.parameters import check_range
from relayfab_model.workload.trace import MAX_EXPERTS, MAX_TOP_K, Layer, equal_gates

_BLOCK_SCORES = 1 << 22


def synthetic_layer(tokens: int, *, experts: int, top_k: int, exponent: float, seed: int) -> Layer:
    """Each token draws `top_k` different experts, the r-th most popular with odds of r^-exponent.

    An exponent of 0 is uniform. The order of popularity is a seeded shuffle of the ids.
    """
    check_range("experts", experts, 1, MAX_EXPERTS)
    check_range("top_k", top_k, 1, MAX_TOP_K)
    if top_k > experts:
        raise InputError(f"--top-k {top_k} is more than the {experts} experts")
    if not 0 <= exponent <= 16:
        raise InputError(f"--zipf-exponent must be from 0 to 16, not {exponent}")
    stream = np.random.default_rng(seed)
    rarity = (1.0 + stream.permutation(experts)) ** exponent
    chosen = np.empty((tokens, top_k), np.int64)
    for block in np.array_split(chosen, 1 + tokens * experts // _BLOCK_SCORES):
        # The first k of a race of exponential clocks are a draw without replacement.
        times = stream.exponential(size=(len(block), experts)) * rarity
        block[:] = np.sort(np.argpartition(times, top_k - 1, axis=1)[:, :top_k], axis=1)
    return Layer(0, chosen, equal_gates(chosen))
