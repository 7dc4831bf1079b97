"""Checks of what `verilog` wrote, with the tools alone."""

import subprocess

from relayfab_sim.tools import require_tool


def _run(name, folder, *arguments, program=None):
    tool = require_tool(name)
    command = [tool.program.with_name(program or tool.program.name), *arguments]
    done = subprocess.run(
        command, cwd=folder, env=tool.environment(), capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


def bench_output(folder, top):
    arguments = ("-g2005", "-o", "bench", "-s", f"{top}_tb", "-f", f"{top}.f", f"tb/{top}_tb.v")
    assert _run("icarus", folder, *arguments) == (0, "")
    return _run("icarus", folder, "bench", program="vvp")[1]


def assert_lint_clean(folder, top):
    status, said = _run("verilator", folder, "--lint-only", "--top-module", top, f"{top}.v")
    assert (status, "%Warning" in said) == (0, False), said
    script = f"read_verilog {top}.v; hierarchy -check -top {top}; proc; check -assert"
    assert _run("yosys", folder, "-q", "-p", script + "; select -assert-none t:$dlatch") == (0, "")
