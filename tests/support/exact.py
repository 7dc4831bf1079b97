"""Traffic whose sums are exact in BF16 in any order, so that one lost or doubled term shows."""

import numpy as np

import relayfab

EXPERTS = 24


def exact_run(tokens, layers=1, hidden=22, seed=0):
    """(workload, options, the right output)."""
    stream = np.random.default_rng(seed)
    ids = stream.random((tokens, layers, EXPERTS)).argsort()[..., :4]
    values = stream.choice(np.float32([-4, -2, -1, 1, 2, 4]), (layers * tokens, hidden))
    scales = (1 + ids % 7).sum(axis=2).T.reshape(-1, 1) / 4
    options = {"activations": values, "expert": lambda expert, x: x * (1 + expert % 7)}
    return relayfab.Workload(ids, experts=EXPERTS), options, values * scales


SMALL = {
    "flit_bits": 64,
    "chunk_bytes": 32,
    "lanes": 1,
    "banks": 1,
    "reducers": 1,
    "link_latency": "4ns",
    "switch_time": "30ns",
}
