"""ABC proves that our Verilog does, in every cycle, what Amaranth's own netlist does."""

import re
import subprocess

import pytest
from amaranth import ClockDomain, Module, Signal
from amaranth.back import rtlil
from support.bundles import UNITS
from support.programs import run_tool

from relayfab import hw
from relayfab_hw.unit import verilog_ports
from relayfab_sim.tools import require_tool
from relayfab_synth.verilog import to_verilog


def amaranths_netlist(unit):
    m, domain = Module(), ClockDomain("sync")
    m.domains.sync, m.submodules.unit = domain, unit
    ports = [domain.clk, domain.rst]
    for name, is_input, value in verilog_ports(unit):
        ports.append(port := Signal(len(value), name=name))
        m.d.comb += value.eq(port) if is_input else port.eq(value)
    return rtlil.convert(m, ports=ports, emit_src=False)


def to_gates(folder, read, name):
    """With every register and word at zero to begin with. The reset is an input like any other."""
    steps = "hierarchy -top top; proc -norom; flatten; opt_clean; memory_collect; memory_map"
    steps += "; techmap; dffunmap; setundef -undriven -zero; opt_clean -purge"
    run_tool("yosys", folder, "-q", "-p", f"{read}; {steps}; write_blif -noalias {name}")
    path = folder / name
    path.write_text(re.sub(r"(?m)^(\.latch \S+ \S+) .*", r"\1 0", path.read_text()))


def verdict(folder, verilog):
    (folder / "top.v").write_text(verilog)
    to_gates(folder, "read_verilog top.v", "ours.blif")
    abc = require_tool("yosys").program.with_name("yosys-abc")
    command = [abc, "-c", "dsec theirs.blif ours.blif"]
    return subprocess.check_output(command, cwd=folder, text=True, timeout=120)


@pytest.mark.parametrize(
    ("name", "options"), [("ocs", UNITS["ocs"]), ("reducer", {"flit_bits": 32, "chunk_bytes": 8})]
)
def test_a_unit_is_equivalent_until_it_is_edited(name, options, tmp_path):
    def unit():
        return getattr(hw, name)(**options)

    (tmp_path / "top.il").write_text(amaranths_netlist(unit()))
    to_gates(tmp_path, "read_rtlil top.il", "theirs.blif")
    verilog = "\n".join(to_verilog(unit(), "top").values())
    assert "Networks are equivalent" in verdict(tmp_path, verilog)
    assert "NOT EQUIVALENT" in verdict(tmp_path, verilog.replace(" & ", " | ", 1))
