"""The corners find faults that ordinary traffic does not, in a bundle's bench and in `cosim`."""

import shutil

import ml_dtypes
import numpy as np
import pytest
from amaranth import Const
from support.bundles import RELAY
from support.programs import run_bench
from support.runs import traffic

import relayfab
from relayfab_hw.arith import adder, rounder
from relayfab_hw.relay.dispatch.multicast import Multicast
from relayfab_hw.relay.parts import checker
from relayfab_model.spec import wire
from relayfab_model.spec.numbers import FP32_INFINITY
from relayfab_model.spec.parameters import RelayParameters
from relayfab_sim.corners.arithmetic import CORNERS, corner_operands
from relayfab_sim.corners.scenes import Scenes
from relayfab_sim.corners.twin import DrivenFabric


def alter_the_adder(monkeypatch, place, name, change):
    cut = adder.Adder._cut

    def faulty(self, m, **values):
        if next(iter(values)) == place:
            values[name] = change(values)
        return cut(self, m, **values)

    monkeypatch.setattr(adder.Adder, "_cut", faulty)


def tie_an_input(monkeypatch, kind, port, level, where=lambda unit: True):
    build = kind.build

    def faulty(self, m):
        real = getattr(self, port)
        setattr(self, port, Const(level, len(real)) if where(self) else real)
        build(self, m)
        setattr(self, port, real)

    monkeypatch.setattr(kind, "build", faulty)


def the_rounder_rounds_ties_away(monkeypatch):
    monkeypatch.setattr(rounder, "rounds_up", lambda fp32: fp32[15])


def the_adder_rounds_ties_away(monkeypatch):
    alter_the_adder(monkeypatch, "normal", "normal", lambda at: at["normal"] | at["normal"][3])


def the_sticky_bit_is_dropped(monkeypatch):
    named = adder.named

    def faulty(m, name, value):
        return named(m, name, value[31:].shift_left(31) if name == "shifted" else value)

    monkeypatch.setattr(adder, "named", faulty)


def infinity_minus_infinity_is_infinite(monkeypatch):
    alter_the_adder(
        monkeypatch,
        "larger",
        "subtract",
        lambda at: at["subtract"] & (at["smaller"] != FP32_INFINITY),
    )


def a_stale_epoch_is_not_dropped(monkeypatch):
    build, get = checker.Checker.build, checker.get

    def faulty(self, m):
        monkeypatch.setattr(
            checker, "get", lambda header, at: self.epoch if at == wire.EPOCH else get(header, at)
        )
        build(self, m)

    monkeypatch.setattr(checker.Checker, "build", faulty)


def a_collect_ignores_port_enable(monkeypatch):
    tie_an_input(monkeypatch, checker.Checker, "enable", -1, lambda it: it._only_format is not None)


def credit_reset_is_ignored(monkeypatch):
    tie_an_input(monkeypatch, Multicast, "credit_reset", 0)


def cosim(folder, **options):
    return relayfab.cosim(traffic(1), "ring:4", rtl=folder, hidden=2, link_latency="1ns", **options)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return relayfab.verilog("relay", tmp_path_factory.mktemp("sound"), **RELAY).files[0].parent


@pytest.mark.parametrize(
    "plant",
    [
        the_rounder_rounds_ties_away,
        the_adder_rounds_ties_away,
        the_sticky_bit_is_dropped,
        infinity_minus_infinity_is_infinite,
        a_stale_epoch_is_not_dropped,
        a_collect_ignores_port_enable,
        credit_reset_is_ignored,
    ],
)
def test_a_planted_fault_fails_the_bundles_bench_and_cosim(plant, sound, monkeypatch, tmp_path):
    plant(monkeypatch)
    top = relayfab.verilog("relay", tmp_path, testbench=False, **RELAY).top
    shutil.copytree(sound / "tb", tmp_path / "tb")
    assert "differs from the model" in run_bench(tmp_path, top).stdout
    result = cosim(tmp_path)
    assert result.mismatches > 0
    assert result.simulation is None
    assert result.details[0].cycle == result.cycles + result.corner_cycles - 1


def test_the_corners_change_none_of_a_runs_results(sound):
    plain, cornered = cosim(sound, corners=False), cosim(sound)
    assert (plain.corner_cycles, cornered.mismatches, cornered.cycles) == (0, 0, plain.cycles)
    assert cornered.corner_cycles > 500
    assert np.array_equal(plain.simulation.output, cornered.simulation.output)
    with pytest.raises(relayfab.InputError, match="`random_cycles` needs `corners"):
        cosim(sound, corners=False, random_cycles=5)


@pytest.mark.parametrize(
    "sizes", [{}, RELAY | {"reducers": 4, "sum_cells": 1}], ids=["default", "short of cells"]
)
def test_every_reducer_gets_every_corner(sizes):
    scenes = Scenes(DrivenFabric(RelayParameters(**sizes), 1, None), int, int, seed=0)
    scenes.arithmetic()
    assert all(len(reached) == len(CORNERS) for reached in scenes.corners_reached)


@pytest.mark.parametrize("bits", [16, 32])
@np.errstate(all="ignore")
def test_each_corner_comes_to_each_position_and_is_what_its_name_says(bits):
    rows = corner_operands(3, len(CORNERS), 40, bits, np.random.default_rng(0))
    values = rows.view(ml_dtypes.bfloat16 if bits == 16 else np.float32).astype(np.float32)

    def terms(name):
        positions = np.arange(40)
        return values[:, (CORNERS.index(name) - positions) % len(CORNERS), positions]

    def lost_in_ulps(name):
        a, b, _ = terms(name)
        return (a.astype(float) + b - (a + b)) / np.spacing(a + b)

    assert (lost_in_ulps("adder tie down") == 0.5).all()
    assert (lost_in_ulps("adder tie up") == -0.5).all()
    assert (abs(lost_in_ulps("adder sticky bit") + 0.46) < 0.04).all()
    for name, low_bits in [("rounder tie down", 0x0_8000), ("rounder tie up", 0x1_8000)]:
        assert (terms(name).sum(axis=0).view(np.uint32) & 0x1_FFFF == low_bits).all()
    a, b, _ = terms("infinity minus infinity")
    assert (np.isinf(a) & (a == -b)).all()
    a, b, _ = terms("overflow")
    assert (np.isfinite(a) & np.isfinite(b) & np.isinf(a + b)).all()
    assert np.isnan(terms("NaN later")[1]).all()
    assert (abs(terms("subnormal operands")[:2]) < np.finfo(np.float32).tiny).all()
