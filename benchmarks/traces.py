"""A trace as an array, read once: reading takes longer than routing."""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from relayfab_model.workload.load import checked, read_trace


@cache
def recorded(trace: str) -> tuple[NDArray[np.int64], int]:
    """[tokens, layers, k], and the number of experts. A layer that is cut short is left out."""
    layers, experts = checked(read_trace(Path(trace)), experts=None, padding_id=None, layer=None)
    whole = [layer.experts for layer in layers if len(layer.experts) == len(layers[0].experts)]
    return np.stack(whole, axis=1), experts
