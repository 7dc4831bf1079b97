"""Operands whose sums turn on one rule of IEEE 754 arithmetic each.

An FP32 adder's last bits are lost when its sum is rounded to BF16. So the corners of the adder have
a third operand, which cancels the first and leaves those bits on top.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relayfab_model.spec.numbers import FP32_INFINITY

Bits = NDArray[np.uint32]
TERMS = 3
"""With fewer operands, a corner loses its last terms."""
_VARIANTS = 256
_SIGN = np.uint32(1 << 31)


def _patterns(values: Any) -> Bits:
    return np.broadcast_to(values, _VARIANTS).astype(np.float32).view(np.uint32)


def _of_rounding(bits: int, stream: np.random.Generator) -> dict[str, list[Bits]]:
    """Each is worked out near 1, and then scaled."""

    def tiny(first: int, last: int) -> Any:
        return 2.0 ** -stream.integers(first, last + 1, _VARIANTS)

    places = bits - 9
    x = 1 + stream.integers(1 << places - 1, size=_VARIANTS) * 2.0 ** (1 - places)
    even = 1 + stream.integers(64, size=_VARIANTS) / 64
    half, bf16_half = 2.0**-24, 2.0**-8
    sums = {
        "adder tie down": (x, half, -x),
        "adder tie up": (x, 3 * half, -x),
        "adder round bit": (x, half * (1 + tiny(1, 2)), -x),
        "adder sticky bit": (half * (1 + tiny(3, places)), x, -x),
        "adder sticky borrow": (1, -half / 2 * (1 + tiny(2, places)), -1),
        "far apart": (x, -even * tiny(25, 70), -x),
        "cancellation": (x, even * tiny(1, 23), -x),
        "exact zero": (x, -x, -0.0),
        "rounder tie down": (even, bf16_half, -0.0),
        "rounder tie up": (even + 2 * bf16_half, bf16_half, -0.0),
        "rounder sticky bit": (even, bf16_half, tiny(9, 23)),
        "rounder carry": (2 - 2 * bf16_half, bf16_half, -0.0),
    }
    scale = 2.0 ** stream.integers(-55, 127, _VARIANTS)
    return {name: [_patterns(term * scale) for term in terms] for name, terms in sums.items()}


def _of_range(bits: int, stream: np.random.Generator) -> dict[str, list[Any]]:
    def below(end: int) -> Bits:
        """Not zero, and as often with one bit set as with many."""
        many = stream.integers(1, end >> 32 - bits, _VARIANTS)
        one = 1 << np.log2(stream.uniform(1, 2, _VARIANTS) ** np.log2(end >> 32 - bits)).astype(int)
        one = np.minimum(one, (end >> 32 - bits) - 1)
        return (np.where(stream.random(_VARIANTS) < 0.5, many, one) << 32 - bits).astype(np.uint32)

    infinity, normal = FP32_INFINITY, 1 << 23
    largest = infinity - (1 << 32 - bits)
    small = below(32 * normal)
    return {
        "infinity minus infinity": [infinity, infinity | _SIGN, _SIGN],
        "infinity": [below(infinity) | _SIGN, infinity, infinity * (below(1 << 31) >> 30)],
        "NaN first": [infinity | below(normal), below(infinity), _SIGN],
        "NaN later": [below(infinity), infinity | below(normal), _SIGN],
        "zeros of one sign": [_SIGN, _SIGN, _SIGN],
        "zeros of both signs": [_SIGN, 0, _SIGN],
        "subnormal operands": [below(normal), below(normal), _SIGN],
        "subnormal sum": [normal | below(normal), below(normal) | _SIGN, normal | _SIGN],
        "cancellation near zero": [small, small ^ below(normal) | _SIGN, _SIGN],
        "overflow": [largest - below(normal), largest, largest | _SIGN],
        "overflow by rounding": [largest, _patterns(2.0 ** (135 - bits)), _SIGN],
        "any bits": [below(1 << 32) for _ in range(TERMS)],
    }


@cache
def _table(bits: int) -> dict[str, Bits]:
    """[term, variant] for each corner, as FP32."""
    stream = np.random.default_rng(bits)
    corners: dict[str, list[Any]] = {**_of_rounding(bits, stream), **_of_range(bits, stream)}
    signs = stream.integers(2, size=_VARIANTS).astype(np.uint32) * _SIGN
    signs[: _VARIANTS // 2] = 0
    return {
        name: np.array([np.asarray(term, np.uint32) ^ signs for term in terms])
        for name, terms in corners.items()
    }


CORNERS = tuple(_table(16))


def corner_operands(
    operands: int,
    flits: int,
    positions: int,
    bits: int,
    stream: np.random.Generator,
    first: int = 0,
) -> NDArray[Any]:
    """[operand, flit, position]: the bits of BF16 values as uint16, or of FP32 values as uint32.

    Added in order, the operands at (flit, position) give `CORNERS[first + flit + position]`,
    counted round. So `len(CORNERS)` flits bring every corner to every position. Operands beyond
    `TERMS` are −0, which changes no sum, and lie among the others at random.
    """
    table = np.array(list(_table(bits).values()))
    corners = (first + np.add.outer(np.arange(flits), np.arange(positions))) % len(CORNERS)
    terms = table[corners, :, stream.integers(_VARIANTS, size=corners.shape)]
    rows = np.full((operands, flits, positions), _SIGN)
    places = np.sort(stream.permutation(operands)[:TERMS])
    rows[places] = np.moveaxis(terms, -1, 0)[: len(places)]
    return (rows >> 32 - bits).astype(f"<u{bits // 8}")


def random_operands(
    operands: int, flits: int, positions: int, bits: int, stream: np.random.Generator
) -> NDArray[Any]:
    """As `corner_operands`. They are near in size, and often the last cancels the first."""
    shape = (operands, flits, positions)
    exponents = stream.integers(255, size=shape[1:]) - stream.geometric(0.12, shape) + 1
    exponents[0] = exponents.max(axis=0)
    rows = np.maximum(exponents, 0) << 23 | stream.integers(1 << 32, size=shape) & 0x807F_FFFF
    if operands > 1:
        rows[-1] = np.where(
            stream.random(shape[1:]) < 0.3 * (operands - 1), rows[0] ^ _SIGN, rows[-1]
        )
    return (rows >> 32 - bits).astype(f"<u{bits // 8}")
