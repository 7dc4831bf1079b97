import itertools

import numpy as np
import pytest
from support.benches import evaluate, simulated
from support.floats import FP32_CORNERS

from relayfab_hw.arith.adder import Adder


@pytest.mark.parametrize(("simulator", "latency"), [("icarus", 0), ("verilator", 9)])
def test_it_adds_as_numpy_does(simulator, latency):
    stream = np.random.default_rng(0)
    count = 12000
    a, b = stream.integers(0, 1 << 32, (2, count))
    # Random bits seldom cancel, tie or underflow, so most pairs are made to.
    near = a + stream.integers(-40, 40, count) + (stream.integers(-26, 27, count) << 23)
    flipped = a + stream.integers(-9, 9, count) ^ 1 << 31
    small = 0x81FF_FFFF
    corners = np.array(list(itertools.product(FP32_CORNERS, repeat=2))).T
    pairs = [
        corners,
        (a, b),
        (a, near),
        (a, near & ~0xFFFF ^ 1 << 31),
        (a, flipped),
        (a & small, b & small),
    ]
    a, b = np.concatenate(pairs, axis=1).astype(np.uint32)
    with np.errstate(all="ignore"):
        total = a.view(np.float32) + b.view(np.float32)
    expected = np.where(np.isnan(total), 0x7FC0_0000, total.view(np.uint32))
    a, b = (np.pad(each, (0, latency)) for each in (a, b))
    with simulated(Adder(latency=latency), simulator) as rtl:
        wrong = np.flatnonzero(
            evaluate(rtl, "sum", a=a, b=b, advance=np.ones_like(a))[latency:] != expected
        )
    assert [(hex(a[index]), hex(b[index])) for index in wrong[:5]] == []
