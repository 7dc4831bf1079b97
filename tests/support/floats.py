"""Reference arithmetic from NumPy and ml_dtypes alone."""

import ml_dtypes
import numpy as np

FP32_CORNERS = [
    sign << 31 | exponent << 23 | fraction
    for sign in (0, 1)
    for exponent in (0, 1, 2, 103, 127, 128, 151, 254, 255)
    for fraction in (0, 1, 0x400000, 0x7FFFFF)
]


def bf16(values):
    """Round, and stay in float32."""
    with np.errstate(all="ignore"):
        rounded = np.asarray(values, np.float32).astype(ml_dtypes.bfloat16).astype(np.float32)
    return np.where(np.isnan(rounded), np.float32("nan"), rounded)


def bf16_bits(values):
    return (bf16(values).view(np.uint32) >> 16).astype(np.uint16)


def values_of(bits):
    return np.asarray(bits, np.uint16).view(ml_dtypes.bfloat16).astype(np.float32)


def rounded_sum(terms):
    """In FP32, from the first term on, rounded once."""
    total = terms[0]
    with np.errstate(all="ignore"):
        for term in terms[1:]:
            total = total + term
    return bf16(total)


def awkward_values(stream, shape):
    """Mostly ordinary numbers, with zeros, subnormals, huge values, infinities and NaNs."""
    odd = values_of([0, 0x8000, 1, 0x8003, 0x80, 0x7F7F, 0xFF7F, 0x7F80, 0xFF80, 0x7F81, 0xFFC1])
    ordinary = stream.standard_normal(shape, np.float32)
    return np.where(stream.random(shape) < 0.1, stream.choice(odd, shape), ordinary)


def same_bits(one, other):
    return np.array_equal(one.view(np.uint32), other.view(np.uint32))
