"""The figures here are added up by hand, from the table in `support.liberty`."""

import gzip
import json
import re
import subprocess
import warnings

import pytest
from amaranth import Cat, Const, Mux, Signal
from amaranth.lib.wiring import In, Out
from support.commands import invoke
from support.liberty import library, needs_opensta
from support.places import SHARED, needs_shared

import relayfab
from relayfab.commands.synth import measure
from relayfab.settings.hardware import FlowSettings
from relayfab_hw.logic import read, table
from relayfab_hw.unit import Unit, local_domain
from relayfab_sim.tools import require_tool
from relayfab_synth.asic import analysis, mapping

RAM = """library (ram) { time_unit : "10ns"; cell (RAM) { area : 9; memory () { type : ram; }
pin (clk) { direction : input; } bus (q) { direction : output; } } }"""


def registered(m, name, value, domain="sync"):
    register = Signal(len(value), name=name, reset_less=True)
    m.d[domain] += register.eq(value)
    return register


class Nand(Unit):
    a: In(1)
    b: In(1)
    y: Out(1)

    def build(self, m):
        left, right = registered(m, "left", self.a), registered(m, "right", self.b)
        m.d.comb += self.y.eq(registered(m, "result", ~(left & right)))


class Strobes(Unit):
    a: In(1)
    y: Out(128)

    def build(self, m):
        m.d.comb += self.y.eq(registered(m, "strobes", self.a.replicate(128)))


class TwoClocks(Unit):
    a: In(3)
    far_clk: In(1)
    y: Out(1)

    def build(self, m):
        local_domain(m, "far", clock=self.far_clk, reset=Const(0))
        near = registered(m, "near", self.a)
        crossed = registered(m, "crossed", near.xor(), "far")
        m.d.comb += self.y.eq(registered(m, "inverted", ~crossed, "far"))


class Ram(Unit):
    def __init__(self, words):
        self._words = words
        address = In(range(words))
        super().__init__({"to": address, "at": address, "write": In(1), "a": In(4), "y": Out(4)})

    def build(self, m):
        ram = table(m, "ram", depth=self._words, write=self.write, address=self.to, value=self.a)
        word = read(m, ram, registered(m, "address", self.at), when=Const(1))
        m.d.comb += self.y.eq(registered(m, "result", word))


class Slice(Unit):
    choice: In(1)
    a: In(12)
    y: Out(12)
    same: Out(1)
    one: Out(1)

    def build(self, m):
        m.d.comb += self.y.eq(registered(m, "kept", Mux(self.choice, self.a + 5, ~self.a)[:12]))
        m.d.comb += [self.same.eq(self.choice), self.one.eq(self.choice | ~self.choice)]


class Slices(Unit):
    choice: In(1)
    a: In(12)
    y: Out(6 * 14)

    def build(self, m):
        choice, slices = registered(m, "chosen", self.choice), [Slice() for _ in range(6)]
        for index, each in enumerate(slices):
            m.submodules[f"slice_{index}"] = each
            m.d.comb += [each.choice.eq(choice), each.a.eq(self.a.rotate_left(index) | index)]
        m.d.comb += self.y.eq(Cat(Cat(each.y, each.same, each.one) for each in slices))


@pytest.fixture
def synth(write):
    def run(unit, cells=None, **options):
        path = write("my cells; exit.lib", cells or library())
        return measure(unit, "top", FlowSettings(liberty=path, **options))

    return run


def delays(result):
    return {path.end: path.delay_ps for path in result.paths}


@needs_opensta
@pytest.mark.parametrize("in_ns", [False, True])
def test_the_path_the_area_and_the_power_are_as_by_hand(synth, tmp_path, in_ns):
    out = tmp_path / "out"
    result = synth(Nand(), library(in_ns=in_ns), clock_mhz=500, activity=0.2, out=out)
    assert (result.cells, result.area, result.flip_flops) == ({"HOLD": 3, "NAND": 1}, 64, 3)
    assert result.fmax_mhz == pytest.approx(1e6 / (100 + 20 + 30), abs=0.1)
    assert result.critical_path in ("left_reg to y_reg", "right_reg to y_reg")
    assert "150         1  " + result.critical_path.replace(" to ", " -> ") in (
        out / "paths.txt"
    ).read_text("utf-8")
    # A clock pin takes 2 fJ an edge and 1 of charge. The flip-flops drive 1 + 1 + 3 fF.
    sequential_fj, gate_fj = 3 * (5 + 0.2 * 3) + 0.2 * 5 / 2, 0.2 * (1 + 1 / 2)
    power = result.power_mw
    assert (power.sequential, power.combinational, power.leakage) == pytest.approx(
        (sequential_fj * 500e-6, gate_fj * 500e-6, 16e-6), rel=1e-3
    )


@needs_opensta
def test_each_clock_is_timed_and_no_crossing_is(synth):
    result = synth(TwoClocks())
    assert (result.paths[0].end, result.paths[0].delay_ps) == ("y_reg", 100 + 10 + 30)
    assert "crossed_reg" not in delays(result)


@needs_opensta
def test_a_large_memory_is_a_macro_with_the_stated_figures(synth):
    figures = {"read_ps": 400, "setup_ps": 70, "pin_ff": 1, "bit_area": 2, "bit_access_fj": 8}
    result = synth(Ram(32), **{f"memory_{name}": value for name, value in figures.items()})
    assert delays(result)["y_reg"] == 400 + 30
    assert delays(result)["ram.words.read_address"] == 100 + 70
    assert [path.endpoints for path in result.paths if path.end == "ram.words.write_enable"] == [1]
    assert (result.flip_flops, result.ram_bits) == (5 + 4, 128)
    assert (result.memory_area, result.total_area) == (256, 256 + result.area)
    assert result.power_mw.memory == pytest.approx(2 * 4 * 8 * 0.5 * 1e-3)
    assert result.conditions.macro.read_ps == 400


@needs_opensta
def test_a_small_memory_is_made_of_flip_flops(synth):
    result = synth(Ram(16))
    assert (result.ram_bits, result.memories, result.flip_flops) == (0, [], 16 * 4 + 4 + 4 + 4)


@needs_opensta
def test_a_large_memory_that_no_macro_could_be_is_named_and_made_of_flip_flops(synth):
    class Direct(Ram):
        def build(self, m):
            ram = table(m, "ram", depth=32, write=self.write, address=self.to, value=self.a)
            m.d.comb += self.y.eq(read(m, ram, registered(m, "address", self.at)))

    with pytest.warns(relayfab.InputWarning, match=r"asynchronously.*top\.ram \(32 × 4\)"):
        result = synth(Direct(32))
    assert (result.ram_bits, result.flip_flops) == (0, 32 * 4 + 5)


@needs_opensta
def test_a_register_that_drives_many_outputs_is_buffered(synth):
    found = synth(Strobes(), library(ps_per_ff=4))
    assert found.flip_flops == 1
    assert found.paths[0].delay_ps < 600  # unbuffered, 100 + 128 outputs × 12 ps


@needs_opensta
def test_a_module_that_is_mapped_once_is_buffered_and_does_the_same(synth, tmp_path, monkeypatch):
    monkeypatch.setattr(mapping, "_WORTH_KEEPING", 10)
    cells, out = library(ps_per_ff=4), tmp_path / "out"
    kept, flat = synth(Slices(), cells, out=out), synth(Slices(), cells, flatten=True)
    assert (out / "netlist.v").read_text().count("endmodule") == 2
    assert kept.flip_flops == 1 + 6 * 12 >= flat.flip_flops
    # A buffer's delay into eight pins is 42 ps. The flip-flop would otherwise drive dozens.
    (line,) = {
        line.split()[2]
        for line in (out / "paths.txt").read_text().splitlines()
        if " chosen_reg/Y " in line
    }
    assert int(line) <= 100 + 42
    (out / "round.lib").write_text(cells)
    script = (
        "read_verilog design.v; proc; flatten; rename top gold; design -stash rtl; "
        "read_liberty round.lib; read_verilog netlist.v; flatten; design -copy-from rtl gold; "
        "miter -equiv -flatten -make_assert gold top both; "
        "sat -verify -prove-asserts -set-init-zero -seq 3 both"
    )
    subprocess.run([require_tool("yosys").program, "-q", "-p", script], cwd=out, check=True)


@needs_opensta
def test_a_library_of_fixed_delays_is_timed_too(synth):
    cells = re.sub(r'\(by_load\) \{ values \("([\d.]+)[^)]*', r'(scalar) { values ("\1"', library())
    with warnings.catch_warnings(action="ignore"):  # whether ABC can size them depends on its age
        assert synth(Nand(), cells).paths[0].delay_ps == 100 + 20 + 30


@needs_opensta
def test_a_library_that_opensta_refuses_still_gives_the_area(synth):
    with pytest.warns(relayfab.InputWarning, match="OpenSTA cannot read .*thresholds"):
        result = synth(Nand(), re.sub(r"\w+_threshold_\w+ : \d+;", "", library()))
    assert (result.area, result.fmax_mhz) == (64, None)


def test_without_opensta_it_gives_the_area_and_says_what_to_install(synth, monkeypatch):
    monkeypatch.setattr(analysis, "find_opensta", lambda: None)
    with pytest.warns(relayfab.InputWarning, match="apt install opensta"):
        result = synth(Nand())
    assert (result.area, result.fmax_mhz, result.power_mw) == (64, None, None)


@needs_opensta
def test_the_command_takes_several_files_gzipped_or_not_and_passes_over_a_ram(write, tmp_path):
    (tmp_path / "gates.lib.gz").write_bytes(gzip.compress(library(only=["FLIP", "NAND"]).encode()))
    files = [write("ram.lib", RAM), tmp_path / "gates.lib.gz"]
    files.append(write("rest.lib", library(only=["PASS", "HOLD"])))
    flags = " ".join(f"--liberty {file}" for file in files)
    found = json.loads(invoke(f"synth reducer --flit-bits 32 {flags} --json").stdout)
    areas = {"PASS": 3, "FLIP": 2, "NAND": 4, "HOLD": 20}
    assert found["area"] == sum(areas[kind] * count for kind, count in found["cells"].items())
    assert found["fmax_mhz"] < 1e6 / (218 + 30)
    assert " to " in found["critical_path"]


@needs_opensta
@needs_shared
def test_a_nand_between_flip_flops_on_asap7():
    result = measure(Nand(), "top", FlowSettings(liberty=list((SHARED / "asap7").glob("*.lib*"))))
    assert result.cells["DFFHQNx1_ASAP7_75t_R"] == 3
    assert 50 < result.paths[0].delay_ps < 100
    # Its clock pin's tables give 0.5 to 0.6 fJ a cycle, and the pin is 0.47 fF at 0.7 V.
    assert 0.75 < result.power_mw.sequential * 1e3 / 3 < 0.95
