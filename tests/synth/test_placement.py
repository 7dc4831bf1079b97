"""The annealer, on a made-up pipeline that is strewn over the device."""

from collections import defaultdict

import numpy as np

from relayfab_synth.placement import improve

STAGES = 12


def cell(kind, x, y, part, inputs, outputs, **parameters):
    return {
        "type": kind,
        "parameters": parameters,
        "attributes": {"NEXTPNR_BEL": f"X{x}/Y{y}/{part}"},
        "port_directions": dict.fromkeys(inputs, "input") | dict.fromkeys(outputs, "output"),
        "connections": {port: [bit] for port, bit in (inputs | outputs).items()},
    }


def pipeline():
    """Stages of a LUT and its flip-flop, on two resets; then a carry chain over two tiles."""
    cells, random = {}, np.random.default_rng(0)
    for n, x in enumerate(random.permutation(np.arange(5, 120))[:STAGES]):
        y, net = 11 + 15 * (n % 2), 10 + 2 * n
        cells[f"lut_{n}"] = cell("TRELLIS_COMB", x, y, "SLICEA.K0", {"A": net}, {"F": net + 1})
        inputs = {"DI": net + 1, "CLK": 1, "LSR": 2 + n % 2}
        cells[f"ff_{n}"] = cell("TRELLIS_FF", x, y, "SLICEA.FF0", inputs, {"Q": net + 2})
    for n in range(10):
        inputs = {"A": 10 + 2 * STAGES} | ({"FCI": 99 + n} if n else {})
        where = (3 + n // 8, 90, f"SLICE{'ABCD'[n % 8 // 2]}.K{n % 2}")
        cells[f"carry_{n}"] = cell("TRELLIS_COMB", *where, inputs, {"FCO": 100 + n}, MODE="CCU2")
    cells["ram"] = cell("DP16KD", 120, 82, "EBR3", {"DIA0": 10 + 2 * STAGES}, {"DOA0": 10})
    return cells


def test_it_draws_a_pipeline_together_and_keeps_to_the_devices_rules():
    cells = pipeline()
    improve({"cells": cells}, sweeps=1500, seed=0)
    bels = {name: each["attributes"]["NEXTPNR_BEL"] for name, each in cells.items()}
    assert len(set(bels.values())) == len(bels)
    tiles = {name: [int(at[1:]) for at in bel.split("/")[:2]] for name, bel in bels.items()}
    resets = defaultdict(set)
    for n in range(STAGES):
        assert bels[f"ff_{n}"] == bels[f"lut_{n}"].replace(".K", ".FF")
        resets[tuple(tiles[f"ff_{n}"])].add(n % 2)
    assert {len(each) for each in resets.values()} == {1}
    x, y = tiles["carry_0"]
    for n in range(10):
        assert bels[f"carry_{n}"] == f"X{x + n // 8}/Y{y}/SLICE{'ABCD'[n % 8 // 2]}.K{n % 2}"
    assert np.ptp(list(tiles.values()), axis=0).sum() < 16
