"""Timing and power from OpenSTA, with no wires and an ideal clock."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from relayfab_model.errors import CheckError
from relayfab_synth.asic import macros
from relayfab_synth.asic.library import Library
from relayfab_synth.synthesis import Program, run

NETLIST, PATHS = "netlist.v", "paths.txt"
FILES = (NETLIST, PATHS, "sta.log")
INSTALL = "install OpenSTA (on Debian or Ubuntu, `apt install opensta`) so that `sta` is on PATH"

# A port does not say whose it is, so it belongs to every clock, and the groups drop the pairs that
# cross. Endpoints whose names differ only in their numbers are one group. The first report
# sets the format of the rest.
_SCRIPT = r"""
read_verilog netlist.v
link_design $top
set_cmd_units -time ps -capacitance fF
set data [all_inputs]
set groups {}
set worst {}
foreach name $clocks {
  create_clock -name $name -period $period [get_ports $name]
  set data [delete_from_list $data [get_ports $name]]
  lappend groups -group $name
}
if {[llength $clocks] > 1} { set_clock_groups -name apart -asynchronous {*}$groups }
foreach name $clocks {
  set_input_delay 0 -clock $name -add_delay $data
  set_output_delay 0 -clock $name -add_delay [all_outputs]
}
set_driving_cell -lib_cell $buffer $data
set_load $load [all_outputs]

report_checks -digits 0 -fields {capacitance slew} -no_line_splits
set ends [find_timing_paths -path_delay max -group_count 100000000 -sort_by_slack]
foreach end $ends {
  regsub -all {\[\d+\\?\]|\\} [get_full_name [[$end vertex] pin]] "" name
  regsub -all {([_$])\d+} $name {\1*} group
  if {[incr members($group)] == 1} { lappend worst $group $end }
}
foreach {group end} $worst {
  puts "@path [$end slack] $members($group) $group"
  sta::report_path_end $end
}
set_power_activity -global -activity $activity
puts "@power [sta::design_power [sta::cmd_corner]]"
"""


@dataclass(frozen=True)
class TimedPath:
    """The worst path into a group of endpoints."""

    delay_ps: float
    """The shortest period that it allows."""
    start: str
    end: str
    endpoints: int


@dataclass(frozen=True)
class Analysis:
    paths: list[TimedPath]
    """The worst first."""
    sequential_mw: float
    """To switch the nets that flip-flops drive."""
    combinational_mw: float
    """And those that gates do."""


def find_opensta() -> Program | None:
    found = shutil.which("sta")
    return Program([Path(found).absolute(), "-no_init", "-exit"], os.environ) if found else None


def analyse(
    sta: Program,
    folder: Path,
    top: str,
    library: Library,
    model: macros.MacroModel,
    *,
    clocks: list[str],
    clock_mhz: float,
    activity: float,
) -> Analysis | str:
    """Of `NETLIST` in `folder`, where it leaves `PATHS`. A string says why the cells won't do."""
    (folder / "macros.lib").write_text(macros.pin_library(model))
    period_ps = 1e6 / clock_mhz
    values = {"top": top, "clocks": " ".join(clocks), "period": period_ps, "activity": activity}
    values |= {"buffer": library.buffer, "load": library.port_ff}
    lines = [f"read_liberty {name}" for name in (*library.files, "macros.lib")]
    lines += [f"set {name} {{{value}}}" for name, value in values.items()]
    (folder / "sta.tcl").write_text("\n".join(lines) + _SCRIPT)
    error = run(sta, folder, "sta.log", "sta.tcl")
    log = (folder / "sta.log").read_text(errors="replace")
    reports, _, power = log.partition("@power")
    if refused := re.search(r"^Error: cells_\d+\.lib,? (.*)", log, re.MULTILINE):
        return refused[1]
    # It goes on after an error, and then ends well.
    if error := error or "\n".join(re.findall(r"^Error.*", log, re.MULTILINE)[:3]):
        raise CheckError(f"OpenSTA failed: {error}")
    paths, details = [], []
    for report in reports.split("@path ")[1:]:
        heading, _, detail = report.partition("\n")
        slack_s, count, end = heading.split()
        start = detail.partition("Startpoint:")[2].split()[0]
        register = end.rpartition("/")[0] or end
        delay_ps = round(period_ps - float(slack_s) * 1e12, 1)
        paths.append(TimedPath(delay_ps, _readable(start), _readable(register), int(count)))
        details.append(detail)
    summary = (f"{it.delay_ps:8.0f} {it.endpoints:9}  {it.start} -> {it.end}\n" for it in paths)
    (folder / PATHS).write_text("".join(["      ps endpoints\n", *summary, "\n", *details]))
    # Internal, switching, leakage and total: for the whole, the flip-flops, and the gates.
    mw = [float(watts) * 1e3 for watts in power.split()[:12]]
    return Analysis(paths, mw[5], mw[9])


def _readable(name: str) -> str:
    return re.sub(r"\\|(\.first)?\.pin$", "", name).replace("/", ".")
