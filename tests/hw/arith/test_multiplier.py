import itertools

import numpy as np
import pytest
from support.benches import evaluate, simulated
from support.floats import FP32_CORNERS

from relayfab_hw.arith.multiplier import Multiplier
from relayfab_model.spec.dma import MULTIPLIER_STAGES

SIGN, FRACTION, COUNT = 1 << 31, (1 << 23) - 1, 500


def floats(bits):
    return bits.astype(np.uint32).view(np.float32)


def pairs(stream, dropped):
    """Gates and values as FP32 bits. The values' `dropped` low bits are zero."""

    def numbers(exponents, *, short=False):
        bits = stream.integers(0, 1 << 32, COUNT) & (SIGN | FRACTION)
        if short:  # products of few bits are exact, or tie, or miss a tie by one bit
            bits &= -1 << stream.integers(0, 24, COUNT)
        return bits | np.clip(exponents, 0, 254) << 23

    def with_product_at(least, most, **how):
        """The product's biased exponent is about so much."""
        wanted = stream.integers(least, most + 1, COUNT) + 127
        first = stream.integers(np.maximum(0, wanted - 254), np.minimum(254, wanted) + 1)
        return numbers(first, **how), numbers(wanted - first, **how)

    def next_to(target, exponents):
        """Products within a few units in the last place of `target`."""
        value = numbers(stream.integers(*exponents, COUNT)) >> dropped << dropped
        gate = (target / floats(value).astype(np.float64)).astype(np.float32).view(np.uint32)
        return gate + stream.integers(-1, 2, COUNT), value

    def subnormals(bits):
        fractions = stream.integers(0, 1 << bits, COUNT) >> stream.integers(0, bits, COUNT)
        return fractions << 23 - bits

    large = numbers(stream.integers(100, 255, COUNT))
    lone_bits = [127 << 23 | 1 << place | low for place in range(23) for low in (0, 1)]
    corners = [each | (each & 1) << dropped for each in FP32_CORNERS]
    gate, value = np.concatenate(
        [
            np.array(list(itertools.product(FP32_CORNERS, corners))).T,
            np.array(list(itertools.product(lone_bits, repeat=2))).T,
            stream.integers(0, 1 << 32, (2, COUNT)),
            with_product_at(100, 150, short=True),
            with_product_at(-28, 2),
            with_product_at(-28, 2, short=True),
            with_product_at(252, 256),
            next_to(2.0**128, (128, 200)),
            next_to(2.0**-126, (60, 127)),
            next_to(2.0**-150, (10, 100)),
            (subnormals(23), large),
            (large, subnormals(23 - dropped)),
        ],
        axis=1,
    )
    return gate, value >> dropped << dropped


@pytest.mark.parametrize("value_bits", [16, 32])
def test_it_multiplies_as_numpy_does_however_it_is_stalled(value_bits):
    stream, dropped = np.random.default_rng(0), 32 - value_bits
    gate, value = pairs(stream, dropped)
    with np.errstate(all="ignore"):
        product = floats(gate) * floats(value)
    expected = np.where(np.isnan(product), 0x7FC0_0000, product.view(np.uint32))

    # In a stalled cycle the inputs are junk, and the output must stand.
    flush = MULTIPLIER_STAGES
    moves = np.cumsum(stream.geometric(0.85, len(gate) + flush)) - 1
    gates, values = stream.integers(0, 1 << 32, (2, moves[-1] + 1))
    gates[moves[:-flush]], values[moves[:-flush]] = gate, value
    advance = np.zeros_like(gates)
    advance[moves] = 1
    shown = np.cumsum(advance) - advance - flush
    with simulated(Multiplier(value_bits=value_bits), "icarus") as rtl:
        for _ in range(flush):  # its stages have no reset
            rtl.cycle(rtl.inputs.pack({"gate": 0, "value": 0, "advance": 1}))
        got = evaluate(rtl, "product", gate=gates, value=values >> dropped, advance=advance)
    wrong = shown[(shown >= 0) & (got != expected[np.maximum(shown, 0)])]
    assert [(hex(gate[index]), hex(value[index])) for index in wrong[:5]] == []
