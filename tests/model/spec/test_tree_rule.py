import numpy as np
import pytest
from scipy import stats

from relayfab_model.spec import tree_rule


def test_the_jitter_is_uniform_from_0_to_30_percent():
    hashes = [
        tree_rule.link_hash(s, t, link) for s in range(8) for t in range(32) for link in range(32)
    ]
    scales = np.array([tree_rule.jittered(60000, hashed) / 60000 for hashed in hashes])
    assert stats.kstest(scales, stats.uniform(1, 0.3).cdf).statistic < 0.02


@pytest.mark.parametrize(("wanted", "fair"), [(200, 40), (30, 40), (55, 40), (256, 3)])
def test_the_integer_gains_are_the_formulas_in_real_numbers(wanted, fair):
    counts = wanted * tree_rule.TOKEN, fair * tree_rule.TOKEN
    gain = min(32, 1.5 * wanted / 256 + 2 * max(0, wanted / fair - 1.25) ** 2)
    assert tree_rule.spread_gain(*counts, 256) / 256 == pytest.approx(gain, abs=0.02)
    toll = min(8, 4 * max(0, wanted / fair - 1))
    assert tree_rule.toll(*counts) / 256 == pytest.approx(toll, abs=0.01)
