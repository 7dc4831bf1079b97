"""Dispatch and combine, against the cycle-level model and against routing every token."""

import numpy as np
import pytest
from support.places import SHARED, needs_shared
from support.training import MOE, NODE_BYTES_PER_S

import relayfab
from relayfab import InputError, InputWarning
from relayfab_model.workload.synthetic import synthetic_layer

WIDE = MOE | {"hidden_size": 2048, "num_local_experts": 128, "num_experts_per_tok": 8}
TOKEN_BYTES = 2 * 1024


def assert_within_a_tenth(train, trace, experts, topology, options, **of_trace):
    """Draws of 96 tokens a node, against a simulation of 256 on whole nodes.

    Those have only `baton`. Another policy's dispatch is held to the relays alone.
    """
    workload = relayfab.Workload(trace, experts=experts, tokens_per_node=256, **of_trace)
    unit = "node" if options["policy"] == "baton" else "relay"
    run = {"hidden": 2048, "timing_only": True, "unit": unit, "link_rate": "200Gb/s"}
    exact = relayfab.simulate(workload, topology, **run | options)
    layer = train(
        WIDE | {"num_local_experts": experts},
        "tlos",
        expert=exact.nodes,
        microbatches=1,
        model__sequence=256,
        traffic__trace=trace,
        traffic__layer=of_trace.get("layer"),
        traffic__sample=96,
        traffic__dispatch_format=options.get("dispatch_format"),
        fabric__link_rate=run["link_rate"],
        fabric__policy=options["policy"],
        fabric__expert__topology=topology,
        fabric__expert__fail=options.get("fail"),
    ).layers[0]
    cycles = np.array([layer.dispatch_seconds, layer.combine_seconds]) * 1e9 / exact.cycle_ns
    assert cycles[0] == pytest.approx(exact.dispatch_cycles, rel=0.1)
    if unit == "node":
        assert cycles[1] == pytest.approx(exact.combine_cycles, rel=0.1)


@pytest.mark.parametrize(
    ("topology", "skew", "options"),
    [
        ("expander:16", 0.5, {"policy": "baton"}),
        ("expander:16", 0.5, {"policy": "static", "dispatch_format": "fp8"}),
        ("expander:16", 1, {"policy": "minhop"}),
        ("expander:16", 0.5, {"policy": "baton", "fail": ["node:5"]}),
        ("splittable:32", 0, {"policy": "baton"}),
        ("full:8", 0, {"policy": "baton"}),
    ],
)
def test_the_times_are_within_a_tenth_of_the_cycle_model(train, tmp_path, topology, skew, options):
    ids = synthetic_layer(1 << 14, experts=128, top_k=8, exponent=skew, seed=0).experts
    np.save(trace := tmp_path / "ids.npy", ids)
    assert_within_a_tenth(train, trace, 128, topology, options)


@needs_shared
def test_and_on_a_real_trace(train):
    trace = SHARED / "traces/kimi_256e_top8.jsonl"
    assert_within_a_tenth(train, trace, 256, "expander:16", {"policy": "baton"}, layer=7)


def test_the_error_covers_which_experts_the_generator_makes_hot(train):
    runs = [train(MOE, "switch", expert=8, microbatches=1, seed=seed) for seed in range(8)]
    times = np.array([each.layers[0].dispatch_seconds for each in runs])
    stated = np.mean([each.traffic.sampling_error for each in runs])
    assert stated / 2 < times.std(ddof=1) / times.mean() < 2 * stated


def test_activations_are_summed_on_each_node_before_the_fullest_is_taken(train, tmp_path):
    def held(*layers):
        np.save(trace := tmp_path / "ids.npy", np.zeros((16, 1, 1), int) + np.array(layers))
        return (
            train(MOE, expert=2, microbatches=1, traffic__trace=trace)
            .stages[0]
            .memory_bytes.activations
        )

    low, high = [1, 2, 3, 4], [28, 29, 30, 31]
    pair_bytes = 2 * (1024 + 3 * 512)
    assert held(high, high) - held(low, high) == 4 * (2 * 512 * 4) * pair_bytes


def test_an_uneven_all_to_all_takes_what_its_hottest_node_receives(train, write):
    trace = write("hot.jsonl", '{"experts": [0, 1, 2, 31]}\n' * 8)
    layer = train(MOE, "switch", expert=8, traffic__trace=trace, fabric__link_latency="0ns").layers[
        0
    ]
    hottest = 7 * 512 * TOKEN_BYTES / NODE_BYTES_PER_S
    assert (layer.dispatch_seconds, layer.combine_seconds) == pytest.approx((hottest, hottest))
    assert layer.dispatch_bytes == pytest.approx(512 * TOKEN_BYTES * 2 * 7 / 8)
    assert layer.sampling_error == 0


def test_a_token_crosses_a_fat_tree_once_for_each_domain(train, write):
    trace = write("far.jsonl", '{"experts": [16, 20, 24, 31]}\n' * 8)
    keys = {"fabric__domain": 4, "fabric__oversubscription": 16, "traffic__trace": trace}
    no_latency = {"fabric__link_latency": "0ns", "fabric__switch_latency": "0ns"}
    layer = train(MOE, "fat-tree", expert=8, **keys, **no_latency).layers[0]
    assert layer.dispatch_seconds == pytest.approx(512 * TOKEN_BYTES / (NODE_BYTES_PER_S / 16))


@pytest.mark.parametrize("trace", ["uniform", "zipf"])
def test_the_sampling_error_covers_the_whole_microbatch(train, trace):
    keys = {"expert": 16, "model__sequence": 4096, "traffic__trace": trace, "microbatches": 1}
    keys |= {"fabric__policy": "minhop"}
    whole, sampled = (train(MOE, "tlos", traffic__sample=n, **keys) for n in (4096, 64))
    assert whole.traffic.sampling_error < sampled.traffic.sampling_error < 0.2
    assert sampled.layers[0].dispatch_seconds == pytest.approx(
        whole.layers[0].dispatch_seconds, rel=2.5 * sampled.traffic.sampling_error
    )


def test_a_traces_layers_are_taken_in_turn_and_the_generator_is_labelled(train, tmp_path):
    ids = np.zeros((16, 3, 4), int) + np.array([[0, 1, 2, 3], [0, 8, 16, 24], [0, 1, 2, 31]])
    np.save(trace := tmp_path / "ids.npy", ids)
    result = train(MOE | {"first_k_dense_replace": 1}, "switch", expert=4, traffic__trace=trace)
    copies = [layer.dispatch_bytes / (512 * TOKEN_BYTES * 3 / 4) for layer in result.layers]
    assert copies == pytest.approx([0, 1, 4, 2, 1, 4, 2, 1])
    assert (result.traffic.synthetic, result.traffic.samples) == (False, 3)
    generated = train(MOE, "switch", expert=4).traffic
    assert generated.synthetic
    assert generated.source.startswith("synthetic")


def test_another_models_trace_is_refused_or_warned_of(train, write):
    with pytest.raises(InputError, match=r"uses experts 0 to 7, and .* has 32"):
        train(MOE, expert=4, traffic__trace=write("few.jsonl", '{"experts": [0, 7]}\n'))
    with pytest.raises(InputError, match=r"expert id 40 is out of range.*traffic\.padding_id"):
        train(MOE, expert=4, traffic__trace=write("many.jsonl", '{"experts": [0, 40]}\n'))
    with pytest.warns(InputWarning, match="the rest stay idle"):
        train(MOE, expert=4, traffic__trace=write("some.jsonl", '{"experts": [0, 1, 2, 20]}\n'))
    with pytest.warns(InputWarning, match="2 experts in the traffic and 4 in"):
        train(MOE, expert=4, traffic__trace=write("k.jsonl", '{"experts": [0, 31]}\n'))


def test_replicas_relieve_a_hot_node_on_the_switch_too(train):
    keys = {"expert": 8, "traffic__zipf_exponent": 1.5}
    plain, balanced = (
        train(MOE, "switch", traffic__placement=each, **keys) for each in ("contiguous", "balanced")
    )
    assert balanced.layers[0].dispatch_seconds < 0.8 * plain.layers[0].dispatch_seconds
    assert balanced.memory_bytes != plain.memory_bytes


@needs_shared
def test_on_a_real_trace_baton_beats_minhop(train):
    keys = {"expert": 16, "traffic__trace": SHARED / "traces/olmoe_prose_64e_top8.jsonl"}
    keys |= {"traffic__layer": 5, "microbatches": 1}
    minhop, baton = (
        train("olmoe-1b-7b", "tlos", fabric__policy=p, **keys) for p in ("minhop", "baton")
    )
    assert baton.layers[0].dispatch_seconds < 0.8 * minhop.layers[0].dispatch_seconds
    assert baton.breakdown["expert"] < minhop.breakdown["expert"]
