import re
import shutil
import subprocess

import pytest
from support.bundles import UNITS
from support.programs import run_tool

import relayfab

GATE = """cell({}) {{ area: 1; {} pin(Y) {{ direction: output; function: "{}"; {} }} }}"""
DELAY = " ".join(
    f'{table}(scalar) {{ values("0.01"); }}'
    for table in ("cell_rise", "cell_fall", "rise_transition", "fall_transition")
)
CHECK = 'rise_constraint(scalar) { values("0.01"); } fall_constraint(scalar) { values("0.01"); }'
FLIP_FLOP = f"""cell(DFF) {{ area: 1; ff(IQ, IQN) {{ clocked_on: "C"; next_state: "D"; }}
pin(C) {{ direction: input; clock: true; }}
pin(D) {{ direction: input;
  timing() {{ related_pin: "C"; timing_type: setup_rising; {CHECK} }}
  timing() {{ related_pin: "C"; timing_type: hold_rising; {CHECK} }} }}
pin(Q) {{ direction: output; function: "IQ";
  timing() {{ related_pin: "C"; timing_type: rising_edge; {DELAY} }} }} }}"""


def liberty():
    cells = [FLIP_FLOP]
    for name, inputs, function in (("BUF", "A", "A"), ("INV", "A", "!A"), ("NAND", "AB", "!(A&B)")):
        pins = " ".join(f"pin({pin}) {{ direction: input; }}" for pin in inputs)
        arcs = " ".join(f'timing() {{ related_pin: "{pin}"; {DELAY} }}' for pin in inputs)
        cells.append(GATE.format(name, pins, function, arcs))
    levels = {"input_threshold": 50, "output_threshold": 50}
    levels |= {"slew_lower_threshold": 10, "slew_upper_threshold": 90}
    head = [f"{name}_pct_{edge}: {at};" for name, at in levels.items() for edge in ("rise", "fall")]
    text = "\n".join(
        ['library(tiny) { delay_model: table_lookup; time_unit: "1ns";', *head, *cells]
    )
    return text.replace(": ", " : ").replace("; ", ";\n") + "\n}\n"


@pytest.mark.parametrize("unit", ["ocs", "node"])
def test_it_names_every_port_and_synchronizer_of_the_verilog(unit, tmp_path):
    source = relayfab.verilog(unit, tmp_path, testbench=False, **UNITS[unit]).files[0]
    verilog, sdc = source.read_text(), source.with_suffix(".sdc").read_text()
    ports = re.findall(
        r"(?m)^  (in|out)put (?:reg )?(?:\[.*\] )?(\w+)", verilog.partition("endmodule")[0]
    )
    clocks = re.findall(r"create_clock .*get_ports (\w+)", sdc)
    timed = {
        (way, name): clock
        for way, clock, names in re.findall(r"set_(\w+)put_delay -clock (\w+) .*\n([^}]*)", sdc)
        for name in names.split()
    }
    assert sorted(ports) == sorted([*timed, *(("in", clock) for clock in clocks)])
    crossings = re.findall(r"(?m)^  reg (?:\[.*\] )?(\w+_meta|\w+ing_items)\b", verilog)
    assert set(re.findall(r"-hierarchical \*(\w+)\*", sdc)) == set(crossings)
    if unit == "node":
        assert (len(clocks), timed["out", "line_1_rx_slip"]) == (5, "line_1_rx_clk")


@pytest.mark.skipif(not shutil.which("sta"), reason="needs OpenSTA")
@pytest.mark.parametrize("flatten", ["", "flatten;"])
def test_opensta_finds_every_path_constrained_and_every_crossing_bounded(flatten, tmp_path):
    top = relayfab.verilog("link", tmp_path, testbench=False, **UNITS["link"]).top
    (tmp_path / "tiny.lib").write_text(liberty())
    script = f"""read_verilog {top}.v; hierarchy -top {top}; proc; {flatten} opt -fast; memory
        techmap; opt_merge; opt_clean; rename -wire -suffix _reg t:*DFF*
        dfflibmap -liberty tiny.lib
        abc -liberty tiny.lib -script +strash;map; setundef -zero; splitnets; opt_clean -purge
        write_verilog -noattr -simple-lhs net.v"""
    run_tool("yosys", tmp_path, "-q", "-p", script.replace("\n", "; "))
    (tmp_path / "check.tcl").write_text(f"""
        read_liberty tiny.lib; read_verilog net.v; link_design {top}
        set clk_period 2.0; set line_rx_period 1.7; set line_tx_period 1.9
        read_sdc {top}.sdc
        check_setup -verbose
        foreach from [all_clocks] {{ foreach to [all_clocks] {{ if {{$from != $to}} {{
            report_checks -from $from -to $to -path_delay min_max -format end -group_count 999
        }} }} }}""")
    command = ["sta", "-no_splash", "-exit", "check.tcl"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    said = done.stdout + done.stderr
    assert not re.search("Warning|Error|VIOLATED|min_delay", said), said
    required = re.findall(r"(?m)^\S+ \(DFF\) +(\S+)", said)
    assert len(required) > 100
    assert set(required) == {"1.69"}  # the shortest period, less the set-up time
