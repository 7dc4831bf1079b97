import random
import re
import subprocess

import pytest
from amaranth import Cat, ClockDomain, Const, Instance, Module, Mux, Signal, signed
from amaranth.hdl import CombinationalCycle, DriverConflict
from amaranth.lib import data
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator
from support.programs import assert_lint_clean, run_tool
from support.random_designs import RandomDesign

from relayfab_hw.unit import Unit, verilog_ports
from relayfab_sim.tools import require_tool
from relayfab_synth.verilog import to_verilog


class Made(Unit):
    def __init__(self, build, **ports):
        self.build = lambda m: build(m, self)
        super().__init__(ports)


def written(unit, folder, more=""):
    text = "\n".join(to_verilog(unit, "top").values())
    (folder / "top.v").write_text(text + more)
    return text


def on_icarus(unit, folder, stimuli, language="-g2005"):
    """Its outputs in binary, for each cycle after a reset. A stimulus is a number, or "x"."""
    ports = list(verilog_ports(unit))
    inputs = [(name, len(value)) for name, is_input, value in ports if is_input]
    outputs = [name for name, is_input, _ in ports if not is_input]
    lines = ["module bench;", "reg clk = 0, rst = 1;"]
    lines += [f"reg [{bits - 1}:0] {name} = 0;" for name, bits in inputs]
    joined = ", ".join(f".{name}({name})" for name in ["clk", "rst", *dict(inputs)])
    shown = ", ".join(['"' + "%b " * len(outputs) + '"', *(f"top.{name}" for name in outputs)])
    lines += [f"top top({joined});", "initial begin", "#1 clk = 1; #1 rst = 0;"]
    for row in stimuli:
        lines += [f"{name} = {bits}'d{v};" for (name, bits), v in zip(inputs, row, strict=True)]
        lines.append(f"clk = 0; #1 $display({shown}); clk = 1; #1;")
    (folder / "bench.v").write_text("\n".join([*lines, "end", "endmodule"]))
    run_tool("icarus", folder, language, "-o", "bench", "top.v", "bench.v")
    vvp = require_tool("icarus").program.with_name("vvp")
    printed = subprocess.check_output([vvp, "bench"], cwd=folder, text=True)
    return [line.split() for line in printed.splitlines()]


def on_amaranth(unit, stimuli):
    inputs, outputs = (
        [value for _, is_input, value in verilog_ports(unit) if is_input == way]
        for way in (True, False)
    )
    m, rows = Module(), []
    m.domains.sync, m.submodules.unit = ClockDomain("sync"), unit

    async def bench(context):
        for row in stimuli:
            context.set(Cat(inputs), Const.cast(Cat(map(Const, row, map(len, inputs)))).value)
            rows.append([f"{context.get(each.as_unsigned()):0{len(each)}b}" for each in outputs])
            await context.tick()

    simulator = Simulator(m)
    simulator.add_clock(1e-9)
    simulator.add_testbench(bench)
    simulator.run()
    return rows


@pytest.mark.parametrize("seed", range(6))
def test_random_logic_does_what_amaranths_simulator_does(seed, tmp_path):
    unit, rng = RandomDesign(seed), random.Random(seed)
    widths = [len(value) for _, is_input, value in verilog_ports(unit) if is_input]
    stimuli = [
        [rng.choice([0, 1 << n - 1, (1 << n) - 1, *[rng.getrandbits(n)] * 5]) for n in widths]
        for _ in range(60)
    ]
    text = written(unit, tmp_path)
    assert on_icarus(unit, tmp_path, stimuli) == on_amaranth(unit, stimuli)
    assert not re.search(r"\\|\$(?!signed|unsigned)", text)
    said = run_tool("verilator", tmp_path, "--lint-only", "-Wall", "-Wno-fatal", "top.v")
    # Verilator can tell more often than we that a random comparison is constant.
    assert set(re.findall(r"%Warning-(\w+)", said)) <= {"UNSIGNED", "CMPCONST"}, said


def test_a_known_select_masks_unknown_bits_and_a_multiplexer_passes_an_unknown_one(tmp_path):
    def build(m, u):
        m.d.comb += [u.chosen.eq(Mux(u.go, u.word + 1, 5)), u.masked.eq(u.word & u.go)]
        with m.If(u.go):
            m.d.sync += u.kept.eq(u.word)

    unit = Made(build, go=In(1), word=In(3), chosen=Out(3), masked=Out(3), kept=Out(3))
    written(unit, tmp_path)
    assert on_icarus(unit, tmp_path, [(0, "x"), (1, "x"), ("x", 3)]) == [
        ["101", "000", "000"],
        ["xxx", "00x", "000"],
        ["10x", "00x", "xxx"],
    ]


@pytest.mark.parametrize("language", ["-g2005", "-g2012"])
def test_a_choice_is_known_though_no_input_ever_changes(language, tmp_path):
    def build(m, u):
        with m.Switch(u.index):
            for index in range(3):
                with m.Case(index):
                    m.d.comb += u.word.eq(index + 5)

    unit = Made(build, index=In(2), word=Out(3))
    written(unit, tmp_path)
    assert on_icarus(unit, tmp_path, [(0,)], language) == [["101"]]


def test_it_reads_as_its_source_does(tmp_path):
    def build(m, u):
        held = Signal(data.StructLayout({"kind": 2, "size": 4, "spare": 2}))
        with m.FSM(name="job"):
            with m.State("IDLE"), m.If(u.go & (u.word != 0)):
                m.d.sync += held.eq(u.word)
                m.next = "BUSY"
            with m.State("BUSY"):
                m.d.comb += u.size.eq(held.size + held.kind)
                m.next = "IDLE"

    text = written(Made(build, go=In(1), word=In(8), ignored=In(1), size=Out(4)), tmp_path)
    assert_lint_clean(tmp_path, "top")
    assert {
        "assign held_size = held[5:2];",
        "JOB_BUSY: size = held_size + {2'd0, held_kind};",
        "case (job_state)",
        "if (go & (word != 8'd0)) begin",
        "job_state <= JOB_BUSY;",
        "wire unused = &{1'b0, ignored, held[7:6]};",
    } <= {line.strip() for line in text.splitlines()}


def test_a_register_that_amaranth_leaves_nameless_takes_its_variables_name(tmp_path):
    def build(m, u):
        narrow, _, wide, last = Signal(2), 0, Signal(3), Signal(4)
        stages = [Signal(5) for _ in range(2)]
        m.d.sync += [each.eq(u.word) for each in (last, wide, *stages, narrow)]

    text = written(Made(build, word=In(5)), tmp_path)
    tops = {name: int(top) for top, name in re.findall(r"reg \[(\d):0\] (\w+);", text)}
    assert tops == {"narrow": 1, "wide": 2, "last": 3, "stages_0": 4, "stages_1": 4}


def test_a_long_chain_is_cut_into_wires_that_are_named_for_what_they_feed(tmp_path):
    def build(m, u):
        value = u.word
        for step in range(3000):
            before, value = value, Signal(8, name="")
            m.d.comb += value.eq(before + 1 if step % 2 else before ^ u.word)
        m.d.comb += u.hash.eq(value)

    text = written(Made(build, word=In(8), hash=Out(8)), tmp_path)
    assigned = dict(re.findall(r"assign (\w+) = ([^;]*);", text))
    assert all(re.fullmatch(r"hash(_[a-z]+(_\d+)?)?", name) for name in assigned)
    assert max(len(" ".join(value.split())) for value in assigned.values()) <= 200
    assert max(map(len, text.splitlines())) <= 120


def test_an_instance_of_another_module_gets_its_parameters_and_ports(tmp_path):
    def build(m, u):
        parameters = {"p_STEP": Const(-2, signed(4)), "p_TIMES": 3, "p_KIND": "up"}
        outputs = {"o_sum": Cat(u.high, u.low), "o_spare": Signal()}
        m.submodules.adder = Instance("other", i_word=~u.word, **parameters, **outputs)

    other = """module other #(parameter STEP = 0, TIMES = 0, KIND = "")
      (input [3:0] word, output [3:0] sum, output spare);
      assign sum = STEP < 0 && KIND == "up" ? word + STEP * TIMES : 0;
    endmodule"""
    unit = Made(build, word=In(4), high=Out(2), low=Out(2))
    written(unit, tmp_path, other)
    assert on_icarus(unit, tmp_path, [(0,)]) == [["01", "10"]]


def test_no_instance_has_the_name_of_a_signal_within_it(tmp_path):
    def count(m, u):
        m.d.sync += u.count.eq(u.count + 1)

    def build(m, u):
        m.submodules.count = counter = Made(count, count=Out(4))
        m.d.comb += u.total.eq(counter.count)

    written(Made(build, total=Out(4)), tmp_path)
    assert_lint_clean(tmp_path, "top")


def test_bits_may_feed_others_of_their_signal_but_not_themselves(tmp_path):
    def ripple(m, u):
        m.d.comb += u.spread.eq(u.word | Cat(0, u.spread[:-1]))

    unit = Made(ripple, word=In(4), spread=Out(4))
    written(unit, tmp_path)
    assert on_icarus(unit, tmp_path, [(2,)]) == [["1110"]]
    assert run_tool("verilator", tmp_path, "--lint-only", "-Wall", "top.v") == ""

    def loop(m, u):
        m.d.comb += u.spread.eq(~u.spread)

    with pytest.raises(CombinationalCycle):
        written(Made(loop, spread=Out(4)), tmp_path)


def test_a_signal_with_two_drivers_is_refused(tmp_path):
    def build(m, u):
        m.d.comb += u.word.eq(1)
        m.submodules.other = Instance("other", o_word=u.word)

    with pytest.raises(DriverConflict, match="two drivers"):
        written(Made(build, word=Out(4)), tmp_path)
