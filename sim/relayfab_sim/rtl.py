"""A unit's Verilog, running in a simulator, that Python steps a cycle at a time."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import find_libpython
from cocotb_tools import config

from relayfab_hw.unit import Unit
from relayfab_model.cache import scratch_folder
from relayfab_model.errors import CheckError, InputError
from relayfab_model.progress import Progress, silent
from relayfab_sim.harness import TOP, Ports, harness_verilog, ports_of
from relayfab_sim.simulators import build
from relayfab_sim.tools import require_tool


@dataclass(frozen=True)
class Rtl:
    simulator: str
    inputs: Ports
    outputs: Ports
    _requests: BinaryIO
    _replies: BinaryIO
    _log: Path

    def cycle(self, stimulus: bytes) -> bytes:
        """Drive the inputs for one cycle; returns the outputs just before its closing edge."""
        with suppress(BrokenPipeError):
            unsent = stimulus + b"\n"
            while unsent:
                unsent = unsent[self._requests.write(unsent) :]
        response = self._replies.readline()[:-1]
        if len(response) != self.outputs.bits:
            raise CheckError(
                f"the simulator stopped:\n{self._log.read_text(errors='replace')[-3000:]}"
            )
        return response

    def reset(self) -> None:
        """For one cycle, with the inputs as they were."""
        self.cycle(b"")


@contextmanager
def running(
    unit: Unit,
    modules: dict[str, str],
    simulator: str,
    progress: Progress = silent,
    unbuilt: type[Exception] = CheckError,
) -> Iterator[Rtl]:
    """`modules` is the unit's Verilog, its top module first. `unbuilt` is raised if it is wrong."""
    tool = require_tool(simulator, progress)
    inputs, outputs = ports_of(unit)
    harness = harness_verilog(next(iter(modules)), inputs, outputs, clocked=unit.clocked)
    environment = tool.environment() | _cocotb_environment(simulator)
    with scratch_folder() as scratch:
        try:
            command = build(simulator, tool, {TOP: harness, **modules}, scratch, progress)
        except CheckError as error:
            raise unbuilt(str(error)) from None
        (requests_out, requests_in), (replies_out, replies_in) = os.pipe(), os.pipe()
        counts = (requests_out, replies_in, len(inputs.bundles()), len(outputs.bundles()))
        environment["RELAYFAB_BENCH"] = " ".join(map(str, counts))
        log = scratch / "simulator.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                command,
                cwd=scratch,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=(requests_out, replies_in),
            )
        os.close(requests_out)
        os.close(replies_in)
        with open(requests_in, "wb", buffering=0) as requests, open(replies_out, "rb") as replies:
            try:
                yield Rtl(simulator, inputs, outputs, requests, replies, log)
            finally:
                process.kill()
                process.wait()


def _cocotb_environment(simulator: str) -> dict[str, str]:
    library = os.environ.get("LIBPYTHON_LOC") or find_libpython.find_libpython()
    if library is None:
        raise InputError(
            "cocotb needs Python as a shared library, and this one has none; on Debian, install "
            f"libpython{sys.version_info.major}.{sys.version_info.minor}"
        )
    return {
        "GPI_USERS": f"{library};{config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": os.pathsep.join(str(Path(path).absolute()) for path in sys.path),
        "TOPLEVEL_LANG": "verilog",
        "COCOTB_TOPLEVEL": TOP,
        "COCOTB_TEST_MODULES": "relayfab_sim.bench",
        "COCOTB_REWRITE_ASSERTION_FILES": "",
        "COCOTB_TRUST_INERTIAL_WRITES": str(int(simulator == "verilator")),
    }
