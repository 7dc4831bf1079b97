import numpy as np
import pytest
from support.floats import same_bits
from support.places import SHARED, needs_shared
from support.runs import TINY, first_exchange, kite, open_run, traffic

import relayfab
from relayfab_hw.relay.relay import Relay
from relayfab_sim.lockstep import FabricLockstep
from relayfab_sim.rtl import running
from relayfab_synth.verilog import to_verilog

ONES = {"lanes": 1, "banks": 1, "reducers": 1, "sum_cells": 1, "flit_bits": 32, "chunk_bytes": 4}
DEEP = {
    "ecc": 1,
    "memory_latency": 4,
    "adder_latency": 9,
    "hop_latency": 2,
    "flit_bits": 48,
    "chunk_bytes": 42,
}
WIDE = {"flit_bits": 512, "chunk_bytes": 128, "hidden": 150, "banks": 8, "cells": 60, "degree": 5}
WIDE |= {"lanes": 6, "corners": False}


def assert_in_lockstep(workload, topology, simulator="icarus", node=0, corners=True, **options):
    rtl = {"simulator": simulator, "node": node, "corners": corners}
    result = relayfab.cosim(workload, topology, **rtl, **options)
    assert result.details == ()
    assert same_bits(
        result.simulation.output, relayfab.simulate(workload, topology, **options).output
    )


def test_it_matches_its_twin_inside_a_stalling_fabric(simulator):
    assert_in_lockstep(traffic(24), kite(), simulator, node=2, stall=0.3, **TINY)


@pytest.mark.parametrize(
    ("topology", "options"),
    [
        ("ring:2", ONES | {"cells": 3, "hidden": 5, "link_latency": "1ns"}),
        (kite(), TINY | DEEP | {"policy": "minhop"}),
        (kite(), TINY | WIDE),
    ],
    ids=["one of everything", "deep pipelines", "wide"],
)
def test_other_parameters(topology, options):
    assert_in_lockstep(traffic(12), topology, stall=0.2, **options)


def test_it_matches_its_twin_with_two_batches_in_flight():
    """Three layers, so that a tag is reused, and experts slow enough to keep requests waiting."""
    ids = np.random.default_rng(0).integers(0, 8, (3, 24, 4))
    workload = relayfab.Workload(ids, experts=8, first_axis="layers")
    options = TINY | {"cells": 11, "stall": 0.2, "tflops": 0.05, "rounds": 2}
    result = relayfab.cosim(workload, kite(), simulator="icarus", node=2, overlap=True, **options)
    assert result.details == ()
    assert result.simulation.overlap.early_requests > 20
    assert same_bits(
        result.simulation.output, relayfab.simulate(workload, kite(), **options).output
    )


@needs_shared
def test_a_default_relay_under_a_real_trace():
    workload = relayfab.Workload(SHARED / "traces" / "olmoe_prose_64e_top8.jsonl", layer=7)
    assert_in_lockstep(workload, "expander:16", node=3, hidden=64, link_latency="20ns")


def garble(fabric, stream, index):
    """Spoil something that is about to reach one node, or change one of its control inputs."""
    node, cycle = fabric.nodes[index], fabric.cycle
    slot, port = cycle & node.links.slot_mask, int(stream.integers(node.links.degree))
    arriving, control = fabric.memories.calendars[index, slot], node.relay.control
    place = slot * node.links.degree + port
    carrying = (arriving.dispatch | arriving.collect | arriving.partial) & 1 << port
    roll = stream.random()
    if roll < 0.06 and carrying:
        word = node.links.flits + place * fabric.flit_words + stream.integers(fabric.flit_words)
        fabric.memories.flits[index, word] ^= 1 << int(stream.integers(16))
    elif roll < 0.07:
        arriving.last ^= carrying
    elif roll < 0.075:
        arriving.credit |= 1 << port
        fabric.memories.tables[index, node.links.credit_cells + place] = stream.integers(40)
    control.epoch = roll > 0.997
    control.enable = node.relay.link_ports ^ (0.99 < roll < 0.994) << port
    for each in fabric.nodes:  # or the credits that are lost would soon stop the traffic
        each.relay.control.credit_reset = each.relay.link_ports * (cycle % 150 == 0)


@pytest.mark.parametrize(
    "stages", [{"memory_latency": 1}, {"memory_latency": 3}], ids=["short", "deep"]
)
def test_it_drops_and_counts_what_its_twin_does_when_links_are_garbled(tmp_path, stages):
    """On Verilator, because a chunk that is cut short shows what its cell held before."""
    options = TINY | stages | {"cells": 40, "stall": 0.2}
    unit = Relay(open_run(traffic(), kite(), **options).parameters)
    modules, dropped = to_verilog(unit, "relayfab_relay"), np.zeros(2)
    for seed in range(8):
        run, stream = (
            open_run(traffic(90), kite(), seed=seed, **options),
            np.random.default_rng(seed),
        )
        with running(unit, modules, "verilator") as rtl:
            lockstep = FabricLockstep(rtl, run.fabric, tmp_path / "relay.vcd", node=2)
            exchange = first_exchange(run, lambda memory, _, held=lockstep: held.step(memory)[0])
            exchange.dispatch()
            exchange.start_dispatch()  # again, so that all three channels share the links
            exchange.start_combine(window=999)
            for _ in range(4000):
                garble(run.fabric, stream, 2)
                lockstep.step(exchange.memory)
        control = run.fabric.nodes[2].relay.control
        dropped += (control.stale, control.malformed)
    assert (dropped > 30).all()
