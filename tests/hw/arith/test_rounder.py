import numpy as np
from support.benches import evaluate, simulated
from support.floats import FP32_CORNERS, bf16_bits

from relayfab_hw.arith.rounder import Rounder


def test_it_rounds_as_ml_dtypes_does(simulator):
    stream = np.random.default_rng(0)
    upper = np.append(np.array(FP32_CORNERS) >> 16, stream.integers(0, 1 << 16, 2000))
    around = upper[:, None] << 16 | [0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF]
    bits = np.append(around, stream.integers(0, 1 << 32, 5000)).astype(np.uint32)
    with simulated(Rounder(), simulator) as rtl:
        rounded = evaluate(rtl, "bf16", fp32=bits)
    np.testing.assert_array_equal(rounded, bf16_bits(bits.view(np.float32)))
