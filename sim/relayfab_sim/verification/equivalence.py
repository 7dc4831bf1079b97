"""Proofs that a mutant changes no output of its unit, in any cycle, whatever the inputs.

A whole unit is too much for a prover, so it gets a window: the cells within some distance of the
fault. If the window's outputs are the same with the fault and without, for every sequence of its
inputs, so are the unit's. A window that fails shows nothing, and a wider one is tried.
"""

import re
import subprocess
import time
from pathlib import Path

from relayfab_sim.tools import Tool
from relayfab_sim.verification.mutation import NETLIST, Mutation, run_yosys
from relayfab_synth.proofs.sby import find_abc

_WINDOWS = ((6, 12), (16, 30), (40, 60))
"""Steps forward from the fault, and then back from those cells. A cell and a wire are one each."""
_PROVED = re.compile(r"Networks are equivalent")


class Prover:
    """Registers start as a reset leaves them, or else at 0. All clocks count as one."""

    def __init__(self, top: str, yosys: Tool, folder: Path) -> None:
        self._top, self._yosys, self._folder = top, yosys, folder
        self._abc = find_abc(yosys.program)
        script = [
            f"read_rtlil {NETLIST}",
            "sim -clock clk -reset rst -rstlen 4 -n 4 -zinit -w",
            "splitnets; opt_clean -purge",  # or a bit that nothing reads would leave the window
            "write_rtlil reset.il",
        ]
        run_yosys(yosys, folder, script)

    def _holds(self, mutation: Mutation, forward: int, back: int, seconds: float) -> bool:
        cell = mutation.flags["-cell"]
        window = f"c:{cell} %co{forward}:-$mem_v2 %ci{back}:-$mem_v2"
        script = [
            "read_rtlil reset.il",
            f"submod -name window {window}",
            f"delete {self._top}",
            "copy window faulty",
            mutation.command(module="faulty"),
            "miter -equiv -flatten window faulty miter",
            "hierarchy -top miter",
            "dffunmap; techmap; aigmap; setundef -zero -undriven; opt_clean",
            "write_aiger -zinit miter.aig",
        ]
        run_yosys(self._yosys, self._folder, script)
        command = [self._abc, "-c", "read miter.aig; dprove"]
        try:
            done = subprocess.run(
                command, cwd=self._folder, capture_output=True, text=True, timeout=seconds
            )
        except subprocess.TimeoutExpired:
            return False
        return bool(_PROVED.search(done.stdout))

    def proves(self, mutation: Mutation, seconds: float) -> bool:
        if mutation.is_in_a_memory:
            return False
        end = time.monotonic() + seconds
        return any(
            (left := end - time.monotonic()) > 0 and self._holds(mutation, forward, back, left)
            for forward, back in _WINDOWS
        )
