import numpy as np
from support.floats import bf16_bits, values_of

from relayfab_model.spec.numbers import canonical_bf16, round_to_bf16


def test_rounding_is_that_of_ml_dtypes_around_every_bf16():
    lower_halves = np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)
    bits = (np.arange(1 << 16, dtype=np.uint32)[:, None] << 16 | lower_halves).ravel()
    assert [round_to_bf16(each) for each in bits.tolist()] == bf16_bits(
        bits.view(np.float32)
    ).tolist()


def test_only_nans_change_when_made_canonical():
    every = range(1 << 16)
    assert [canonical_bf16(bits) for bits in every] == bf16_bits(values_of(every)).tolist()
