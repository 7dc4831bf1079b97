"""A sum whose value shows its order. Ordinary BF16 values add exactly in FP32, and hide it."""

import numpy as np

BIG = 2.0**30
OUTPUTS = np.float32([[1, BIG, BIG], [BIG, 1, -BIG], [-BIG, -BIG, 1]])
"""By expert. In each column, the 1 survives only if it is added last."""


def cancelling_expert(expert, tokens):
    return np.tile(3 * OUTPUTS[expert], (len(tokens), 1))  # each gate is a third


def added_last(expert):
    return [float(column == expert) for column in range(3)]
