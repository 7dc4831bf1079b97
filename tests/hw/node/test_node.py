"""A ring of four nodes, against the model."""

import json

import numpy as np
import pytest
from support.cocotb_benches import Bench
from support.floats import same_bits
from support.programs import assert_lint_clean

import relayfab
from relayfab_model.spec.tree_builder import descriptor
from relayfab_model.topology.load import load_topology

TOPOLOGY, NODES, EXPERTS, TOKENS, HIDDEN, CHUNKS = "ring:4", 4, 8, 3, 12, 2
ROUNDS = 3
LOGICAL_PORTS = [[0, 1], [1, 0], [0, 1], [1, 0]]
"""By physical port: two nodes are cabled the other way round."""


@pytest.fixture(scope="module")
def cables():
    """Their ends, as (node, physical port)."""
    return [
        [(end.node, LOGICAL_PORTS[end.node].index(end.port)) for end in cable.ends]
        for cable in load_topology(TOPOLOGY).cables(64)
    ]


@pytest.fixture(scope="module")
def run(node, cables, tmp_path_factory):
    tables = json.loads((node.folder / "relayfab_treebuilder_tables.json").read_text())
    lines = [[f"n{number}_line_{port}" for number, port in cable] for cable in cables]
    names = [f"n{number}" for number in range(NODES)]
    folder = tmp_path_factory.mktemp("ring")
    parts = (node.unit, node.written, names, lines)
    bench = Bench(folder, "support.node_bench", *parts, unconnected=("m_axi_", "drive"))
    fixed = node.options | {"macros": node.macros, "hidden": HIDDEN, "logical_ports": LOGICAL_PORTS}
    fixed["tables"] = [tables["groups"][each["group"]] + each["writes"] for each in tables["nodes"]]
    fixed["own_experts"] = np.arange(EXPERTS).reshape(NODES, -1).tolist()
    return lambda test, **settings: bench.run(test, **fixed, **settings)


def batch_of(ids, gates, values, rounds=1):
    """What the hosts are given, and how many chunks they are to wait for."""
    holders = sum(len({expert // 2 for expert in row if expert >= 0}) for row in ids.tolist())
    parts = zip(*(np.split(each, NODES) for each in (ids, gates, values)), strict=True)
    return {
        "nodes": [
            {"ids": i.tolist(), "gates": g.tolist(), "values": v.tolist()} for i, g, v in parts
        ],
        "descriptor": descriptor(len(ids) // NODES, rounds),
        "deliveries": CHUNKS * holders,
        "sums": CHUNKS * len(ids),
    }


def random_batch(node, seed):
    """(batch, the model's run of it)."""
    stream = np.random.default_rng(seed)
    ids = stream.random((NODES * TOKENS, EXPERTS)).argsort()[:, :3]
    ids[::5, 1] = -1
    gates = stream.random(ids.shape, np.float32)
    values = stream.standard_normal((len(ids), HIDDEN), np.float32)
    workload = relayfab.Workload(ids, gates=gates, experts=EXPERTS)
    model = relayfab.simulate(workload, TOPOLOGY, activations=values, rounds=ROUNDS, **node.relay)
    scales = (gates * (ids + 1) / EXPERTS).sum(axis=1, keepdims=True)
    assert np.allclose(model.output, scales * values, rtol=0.02)
    return batch_of(ids, gates, values, ROUNDS), model


def assembled(sums):
    """NaN where no result came."""
    output = np.full((NODES * TOKENS, HIDDEN), np.nan, np.float32)
    for number, results in enumerate(sums):
        for token, chunk, values in results:
            output[number * TOKENS + token, 8 * chunk :][:8] = values
    return output


def test_a_ring_gives_the_models_sums_under_errors_drift_and_line_resets(node, cables, run):
    batch, model = random_batch(node, 0)
    found = run("a_batch", batches=[batch], words_per_error=150, idle=0.3, backpressure=0.3)
    assert same_bits(assembled(found["sums"]), model.output)

    counters = found["counters"]

    def total(name):
        return sum(each[f"{name}({copy})"] for each in counters for copy in range(2))

    for (near, port), (far, far_port) in [way for ends in cables for way in (ends, ends[::-1])]:
        sent = counters[near][f"LINK_FLITS_SENT({port})"]
        assert sent == counters[far][f"LINK_FLITS_RECEIVED({far_port})"]
        assert counters[near][f"LINK_PEER({port})"] == far | far_port << 16
    assert total("LINK_FLITS_SENT") == model.flit_hops
    assert total("LANE_VALUES_FLITS") == NODES * TOKENS * HIDDEN // 4
    assert total("LANE_REQUEST_FLITS") == 2 * batch["deliveries"]
    assert total("LANE_RESULT_FLITS") == total("LANE_VALUES_FLITS") + 2 * batch["sums"]
    assert total("LINK_DROPS") == total("LANE_DROPS") == 0
    busy = ("LINK_BAD_FRAMES", "LINK_REPLAYS", "LINK_STALLS", "LANE_RESULT_STALLS")
    assert min(map(total, busy)) > 3


def test_the_reset_of_a_node_gives_no_wrong_sum_and_a_restart_gives_all(node, cables, run):
    (first, first_model), (second, second_model) = random_batch(node, 1), random_batch(node, 2)
    found = run(
        "a_node_is_reset", batches=[first, second], words_per_error=400, idle=0, backpressure=0
    )
    before = assembled(found["before"])
    came = ~np.isnan(before)
    assert 0.1 < came.mean() < 0.9
    assert same_bits(before[came], first_model.output[came])
    facing = {near for ends in cables for near, far in (ends, ends[::-1]) if far[0] == 2}
    assert set(map(tuple, np.argwhere(found["broken"]).tolist())) == facing
    assert same_bits(assembled(found["after"]), second_model.output)


def test_drops_are_counted_at_their_port(cables, run):
    ids = np.array([[2, -1, -1]] * NODES)  # node 1's
    batch = batch_of(ids, np.ones(ids.shape), np.ones((NODES, HIDDEN)))
    found = run("drops", batches=[batch], chunks=CHUNKS, words_per_error=0, idle=0, backpressure=0)
    (port,) = (dict(ends)[1] for ends in cables if dict(ends).keys() == {0, 1})
    assert found == [{}, {f"LINK_DROPS({port})": CHUNKS}, {"LANE_DROPS(1)": 1}, {}]


def test_its_bundle_is_clean(node):
    assert_lint_clean(node.folder, "relayfab_node")
