"""Runs a cocotb bench on copies of a unit whose lines are joined by fibres."""

import json
import os
from pathlib import Path
from unittest.mock import patch

from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

from relayfab_hw.unit import verilog_ports
from relayfab_sim.tools import require_tool

_FIBRE = Path(__file__).with_name("fibre.v")
_QUIET = {"COCOTB_REWRITE_ASSERTION_FILES": "*_bench.py", "PYTHONWARNINGS": "ignore"}


def _top(top, unit, names, cables, delay, unconnected):
    """Port p of copy a is `a_p`, and the fibre that leaves by `a_line` is `a_line_fibre`.

    Each copy has a clock of its own, with a half period of `a_half_period` picoseconds. Ports that
    start with one of `unconnected` are left out.
    """
    ports = [("rst", True, 1), *((n, into, len(value)) for n, into, value in verilog_ports(unit))]
    ports = [port for port in ports if not port[0].startswith(unconnected)]
    ways = [way for cable in cables for way in (cable, cable[::-1])]
    driven = {f"{near}_{port}" for near, _ in ways for port in ("tx_clk", "tx_ready")}
    driven |= {f"{far}_{port}" for _, far in ways for port in ("rx_clk", "rx_data", "rx_valid")}
    text, widths = ["`timescale 1ps / 1ps", "module top;"], {}
    for name in names:
        text.append(f"reg {name}_clk = 0; integer {name}_half_period = 500;")
        text.append(f"always #({name}_half_period) {name}_clk = !{name}_clk;")
        for port, into, bits in ports:
            signal, widths[f"{name}_{port}"] = f"[{bits - 1}:0] {name}_{port}", bits
            is_free = into and f"{name}_{port}" not in driven
            text.append(f"reg {signal} = {int(port == 'rst')};" if is_free else f"wire {signal};")
        joined = ", ".join(f".{port}({name}_{port})" for port, _, _ in ports)
        text.append(f"{top} {name}(.clk({name}_clk), {joined});")
    for seed, (near, far) in enumerate(ways):
        text.append(
            f"fibre #({widths[f'{near}_tx_data']}, {delay}, {seed + 1}) {near}_fibre("
            f"{near}_tx_clk, {near}_tx_data, {near}_tx_ready, "
            f"{far}_rx_data, {far}_rx_valid, {far}_rx_slip);\n"
            f"assign {far}_rx_clk = {near}_tx_clk;"
        )
    return "\n".join([*text, "endmodule\n"])


class Bench:
    """Built once, on Icarus, from what `verilog` wrote of `unit`. Each `run` is from power-up."""

    def __init__(self, folder, module, unit, written, names, cables=(), delay=4, unconnected=()):
        self._folder, self._module = folder, module
        self._path = {"PATH": require_tool("icarus").environment()["PATH"]}
        (folder / "top.v").write_text(_top(written.top, unit, names, cables, delay, unconnected))
        with patch.dict(os.environ, self._path):
            self._runner = get_runner("icarus")
            self._runner.build(
                sources=[
                    folder / "top.v",
                    _FIBRE,
                    next(f for f in written.files if f.name == f"{written.top}.v"),
                ],
                hdl_toplevel="top",
                build_dir=folder,
                build_args=["-g2005"],
            )

    def run(self, test, **settings):
        """The bench gets `settings` from `given()`; this returns what it gave to `report()`."""
        reported = self._folder / "reported.json"
        reported.write_text("null")
        (self._folder / "given.json").write_text(json.dumps(settings))
        with patch.dict(os.environ, self._path):
            results = self._runner.test(
                test_module=self._module,
                hdl_toplevel="top",
                test_filter=rf"\.{test}$",
                seed=0,
                extra_env=_QUIET,
            )
        assert get_results(results) == (1, 0)
        return json.loads(reported.read_text())
