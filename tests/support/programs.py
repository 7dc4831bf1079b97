import subprocess

from relayfab_sim.tools import require_tool


def run_tool(name, folder, *arguments):
    tool = require_tool(name)
    done = subprocess.run(
        [tool.program, *arguments],
        cwd=folder,
        env=tool.environment(),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stderr


def assert_lint_clean(folder, top):
    assert (
        run_tool("verilator", folder, "--lint-only", "-Wall", "--top-module", top, f"{top}.v") == ""
    )
    script = f"read_verilog {top}.v; hierarchy -check -top {top}; proc; check -assert"
    assert run_tool("yosys", folder, "-q", "-p", script + "; select -assert-none t:$dlatch") == ""


def run_bench(folder, top, language="-g2005"):
    """As the head of the testbench says to."""
    build = (language, "-o", "bench", "-s", f"{top}_tb", "-f", f"{top}.f", f"tb/{top}_tb.v")
    run_tool("icarus", folder, *build)
    vvp = require_tool("icarus").program.with_name("vvp")
    return subprocess.run([vvp, "bench"], cwd=folder, capture_output=True, text=True)
