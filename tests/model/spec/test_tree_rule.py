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


@pytest.mark.parametrize(("own", "own_into", "wanted"), [(9, 40, 200), (3, 40, 200), (30, 31, 64)])
def test_the_integer_cost_is_the_formula_in_real_numbers(own, own_into, wanted):
    gain = tree_rule.balance_gain(wanted, 256, 8)
    exact = 1 + 3 * max(0, own - own_into / 8) * (wanted / 256) ** 2
    assert tree_rule.link_cost(256, own, own_into, 8, gain) / 256 == pytest.approx(exact, abs=0.01)
