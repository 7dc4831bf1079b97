"""The cycle model on fabrics whose switches only forward, only multicast or only reduce."""

import numpy as np
import pytest
from support.switched import ABILITIES, boxes, random_fabric, star

import relayfab
from relayfab_model.workload.workload import ExactWorkload

HIDDEN = 16


def options_for(graph):
    weights = {(u, v): 1 / rate for u, v, rate in graph.edges(data="gbps")}
    return {"link_weights": weights, "link_latency": "2ns"}


def traffic(stream, graph, tokens=24):
    """Small whole numbers, so that every sum is exact in BF16, in any order."""
    experts = sum(not switch for _, switch in graph.nodes(data="switch"))
    ids = stream.integers(-1, experts, (tokens, 5))
    gates = stream.integers(1, 3, ids.shape).astype(np.float32)
    x = stream.integers(-2, 3, (tokens, HIDDEN)).astype(np.float32)
    return ExactWorkload(ids, gates=gates, experts=experts), ids, gates, x


@pytest.mark.parametrize(("multicast", "reduce"), ABILITIES)
def test_each_phase_has_only_the_ability_that_it_needs(multicast, reduce):
    graph = star(4, multicast=multicast, reduce=reduce)
    workload = ExactWorkload(np.tile([1, 2, 3], (8, 1)), experts=4, ranks=np.zeros(8, int))
    result = relayfab.simulate(workload, graph, hidden=1024, **options_for(graph))
    once = 8 * 1024 * 16 // 128
    for cycles, bound, able in (
        (result.dispatch_cycles, result.bound_cycles, multicast),
        (result.combine_cycles, result.combine_bound_cycles, reduce),
    ):
        assert bound == (1 if able else 3) * once
        assert bound < cycles < bound + once


@pytest.mark.parametrize("seed", range(8))
def test_sums_and_gradients_are_numpys_on_the_trees_that_route_counts(seed):
    stream = np.random.default_rng(seed)
    multicast, reduce = ABILITIES[seed % 4]
    graph = boxes(2, 4, multicast=multicast, reduce=reduce) if seed < 4 else random_fabric(stream)
    workload, ids, gates, x = traffic(stream, graph)
    upstream = np.eye(HIDDEN, dtype=np.float32)[stream.integers(HIDDEN, size=len(x))]
    options = options_for(graph)
    routed = relayfab.route(workload, graph, policy="baton", bounds=False, hidden=HIDDEN, **options)
    result = relayfab.simulate(
        workload,
        graph,
        activations=x,
        gradients=upstream,
        backward=True,
        expert=lambda e, rows: rows * (e + 1),
        expert_backward=lambda e, rows, upstream: upstream * (e + 1),
        stall=0.3,
        **options,
    )
    scale = (gates * (ids + 1)).sum(axis=1, keepdims=True)
    assert np.array_equal(result.output, x * scale)
    assert np.array_equal(result.backward.input_gradients, upstream * scale)
    by_gate = (x * upstream).sum(axis=1, keepdims=True) * (ids + 1)
    assert np.array_equal(result.backward.gate_gradients, by_gate)
    flits = -(-HIDDEN * 16 // result.parameters["flit_bits"])
    assert result.bound_cycles == int(routed.bottleneck["baton"] * flits)


@pytest.mark.parametrize(("multicast", "reduce"), ABILITIES)
def test_timing_and_buffers_change_no_bit_of_a_sum(multicast, reduce):
    graph = boxes(2, 4, multicast=multicast, reduce=reduce)
    options = {"hidden": 64, "chunk_bytes": 32, "depth_limit": 8, **options_for(graph)}
    options["flit_bits"] = 128
    workload = traffic(np.random.default_rng(0), graph)[0]
    roomy = relayfab.simulate(workload, graph, **options)
    tight = relayfab.simulate(workload, graph, cells=17, stall=0.5, **options)
    assert tight.combine_cycles > roomy.combine_cycles
    assert np.array_equal(roomy.output, tight.output)


@pytest.mark.parametrize(("multicast", "reduce"), ABILITIES)
def test_a_switch_can_die_in_mid_batch(multicast, reduce):
    graph = boxes(2, 4, multicast=multicast, reduce=reduce)
    workload, ids, gates, x = traffic(np.random.default_rng(1), graph)
    result = relayfab.simulate(
        workload,
        graph,
        activations=x,
        expert=lambda e, rows: rows * (e + 1),
        fail=["node:nvswitch0@40"],
        **options_for(graph),
    )
    assert result.timeline.replays == 1
    assert np.array_equal(result.output, x * (gates * (ids + 1)).sum(axis=1, keepdims=True))
