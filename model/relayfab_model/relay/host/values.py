"""The arithmetic that hosts do: rounding, running their experts, and summing unicast replies."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from relayfab_model.spec.errors import InputError
from relayfab_model.spec.numbers import BF16_NAN

Expert = Callable[[int, NDArray[np.float32]], NDArray[Any]]
"""(expert id, [tokens, hidden]) to [tokens, hidden]."""


def to_bf16(values: NDArray[np.float32]) -> NDArray[np.uint16]:
    with np.errstate(all="ignore"):
        bits = values.astype(ml_dtypes.bfloat16).view(np.uint16)
    bits[np.isnan(values)] = BF16_NAN
    return bits


def from_bf16(bits: NDArray[np.uint16]) -> NDArray[np.float32]:
    return (bits.astype(np.uint32) << 16).view(np.float32)


def stand_in_expert(experts: int) -> Expert:
    return lambda expert, tokens: tokens * np.float32((expert + 1) / experts)


def sum_in_order(
    terms: NDArray[np.float32], owners: NDArray[np.int64], count: int
) -> NDArray[np.uint16]:
    """Sum each owner's terms in FP32, from the first on, and round once. `owners` is sorted.

    An owner with no term gets zero.
    """
    totals = np.zeros((count, terms.shape[1]), np.float32)
    places = np.arange(len(owners)) - np.searchsorted(owners, owners)
    totals[owners[places == 0]] = terms[places == 0]
    with np.errstate(all="ignore"):
        for place in range(1, int(places.max(initial=0)) + 1):
            totals[owners[places == place]] += terms[places == place]
    return to_bf16(totals)


def gated_outputs(
    expert: Expert, ids: NDArray[np.int64], gates: NDArray[np.float32], tokens: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Row i is `gates[i] × expert(ids[i], tokens[i])`. Each expert is called once."""
    outputs = np.empty_like(tokens)
    with np.errstate(all="ignore"):
        for chosen in np.unique(ids):
            inputs = tokens[ids == chosen]
            result = np.asarray(expert(int(chosen), inputs), np.float32)
            if result.shape != inputs.shape:
                raise InputError(
                    f"expert {chosen} turned {inputs.shape} values into {result.shape}"
                )
            outputs[ids == chosen] = result
        return outputs * gates[:, None]
