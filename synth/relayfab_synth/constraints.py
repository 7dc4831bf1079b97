"""A unit's timing constraints, as SDC."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator

from relayfab_hw.link.line_side import QUEUE_WORDS, SYNCHRONIZERS
from relayfab_hw.unit import Unit, verilog_ports

_CLOCKS = {"sync": "clk", "tx": "line*_tx_clk", "rx": "line*_rx_clk"}

_SETTINGS = """\
# To change a setting, set it before you read this file. Times are in your library's unit, and the
# default is 1 GHz if that is ns.
if {![info exists clk_period]} {set clk_period 1.0}
# The share of a period that the logic outside a port may take.
if {![info exists io_share]} {set io_share 0.2}"""
_LINE_SETTINGS = """\
if {![info exists line_tx_period]} {set line_tx_period $clk_period}
if {![info exists line_rx_period]} {set line_rx_period $clk_period}"""
_CROSSINGS = """
# Each crossing must arrive within the shortest period, so that a synchroniser never sees two bits
# of a Gray pointer change. Do not declare the clocks asynchronous, which would override this.
set crossing_delay [expr {min($clk_period, $line_tx_period, $line_rx_period)}]"""


def constraints(unit: Unit, stamp: str) -> str:
    clocks = ["clk", *(name for name, _, _ in verilog_ports(unit) if name.endswith("_clk"))]
    lines = [f"# {stamp}", _SETTINGS]
    if clocks[1:]:
        lines.append(_LINE_SETTINGS)
    lines.append("")
    lines += [f"create_clock -name {c} -period {_period(c)} [get_ports {c}]" for c in clocks]
    lines += _port_delays(unit, clocks)
    if clocks[1:]:
        lines += [_CROSSINGS, *_crossings()]
    return "\n".join(lines) + "\n"


def _period(clock: str) -> str:
    return "$clk_period" if clock == "clk" else f"$line_{clock.split('_')[-2]}_period"


def _port_delays(unit: Unit, clocks: list[str]) -> Iterator[str]:
    """A port belongs to the line's clock whose name it shares, and otherwise to `clk`."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list, {("clk", "input"): ["rst"]})
    for name, is_input, _ in verilog_ports(unit):
        if name not in clocks:
            own = name.rpartition("_")[0] + "_clk"
            groups[own if own in clocks else "clk", "input" if is_input else "output"].append(name)
    for (clock, way), names in groups.items():
        delay = f"[expr {{$io_share * {_period(clock)}}}]"
        yield f"\nset_{way}_delay -clock {clock} {delay} [get_ports {{\n{_wrapped(names)}\n}}]"


def _wrapped(names: Iterable[str]) -> str:
    return textwrap.fill(" ".join(names), 100, initial_indent="  ", subsequent_indent="  ")


def _crossings() -> Iterator[str]:
    """A synchroniser's path starts at a clock, since synthesis may merge the register that drives
    it with another, as it does the top bit of a Gray pointer.
    """

    def registers(name: str) -> str:
        return f"[get_cells -hierarchical *{name}*]"

    def clocks(domain: str) -> str:
        return f"[get_clocks {_CLOCKS[domain]}]"

    paths = [(clocks(source), registers(name)) for name, source in SYNCHRONIZERS.items()]
    paths += [(registers(name), clocks(reader)) for name, reader in QUEUE_WORDS.items()]
    paths.append(("[get_ports line*_reset]", registers("reset_wanted_meta")))
    for start, end in paths:
        path = f"\\\n  -from {start} -to {end}"
        yield f"set_max_delay $crossing_delay -ignore_clock_latency {path}"
        yield f"set_false_path -hold {path}"
