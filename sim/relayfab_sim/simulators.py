"""Builds Verilog for cocotb, on Icarus or Verilator, and keeps each build by its content."""

import hashlib
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import cocotb
from cocotb_tools import config

from relayfab_model.cache import cache_folder, keep, recall, scratch_folder
from relayfab_model.errors import CheckError, InputError
from relayfab_model.progress import Progress
from relayfab_sim.harness import TOP
from relayfab_sim.tools import Tool, turn_at

_WIDEST_PORT_BITS = 1 << 17
"""That Verilator passes to cocotb. Its own limit is 2,048."""
_BUILDS_KEPT = 48
# Verilator would otherwise compile a copy of the relay for every node.
_BLOCKS = """`verilator_config
hier_block -module "relayfab_*fabric_relay"
hier_block -module "relayfab_node"
"""


def build(
    simulator: str, tool: Tool, modules: dict[str, str], folder: Path, progress: Progress
) -> list[str]:
    """Puts the build in `folder`, and returns the command that runs it."""
    files = [f"{name}.v" for name in modules]
    commands = (_icarus if simulator == "icarus" else _verilator)(tool, files)
    program = kept_build(simulator, tool, commands, modules, folder, progress)
    if simulator == "verilator":
        return [str(program)]
    return [
        str(tool.program.with_name("vvp")),
        "-m",
        config.lib_entry("vpi", "icarus"),
        str(program),
    ]


def kept_build(
    simulator: str,
    tool: Tool,
    commands: list[list[str]],
    modules: dict[str, str],
    folder: Path,
    progress: Progress,
) -> Path:
    """The `program` that `commands` make of a file for each of `modules`, copied into `folder`."""
    digest = hashlib.sha256(repr((tool, cocotb.__version__, commands, modules)).encode())
    name = f"{simulator}-{digest.hexdigest()[:24]}"
    builds, program = cache_folder("builds"), folder / "program"
    with turn_at(builds / f"{name}.lock"):
        if (built := recall("builds", name)) is None:
            progress(f"building for {simulator}", 0, 0)
            keep(built := _compiled(tool, commands, modules), "builds", name)
        _prune(builds, name)
    program.write_bytes(built)
    program.chmod(0o700)
    return program


def _icarus(tool: Tool, files: list[str]) -> list[list[str]]:
    return [[str(tool.program), "-g2005", "-s", TOP, "-o", "program", *files]]


def _verilator(tool: Tool, files: list[str]) -> list[list[str]]:
    """With `--build -j`, it would verilate a block twice at once, into one folder."""
    libraries, jobs = config.libs_dir, str(os.cpu_count() or 1)
    verilate = [
        str(tool.program),
        *("--cc", "--exe", "--vpi", "--prefix", "Vtop", "--top-module", TOP),
        *("--hierarchical", "-Mdir", ".", "-o", "program"),
        *("-CFLAGS", f"-DVL_VALUE_STRING_MAX_WORDS={_WIDEST_PORT_BITS // 32}"),
        *("-LDFLAGS", f"-Wl,-rpath,'{libraries}' -L'{libraries}' -lcocotbvpi_verilator"),
        "main.cpp",
        "blocks.vlt",
        *files,
    ]
    # Compiling takes longer than most runs, so it is not worth optimising.
    return [verilate, ["make", "-j", jobs, "-f", "Vtop.mk", "OPT_FAST=-O0", "OPT_GLOBAL=-O0"]]


def _compiled(tool: Tool, commands: list[list[str]], modules: dict[str, str]) -> bytes:
    with scratch_folder() as scratch:
        shutil.copy(config.share_dir / "lib" / "verilator" / "verilator.cpp", scratch / "main.cpp")
        (scratch / "blocks.vlt").write_text(_BLOCKS)
        for module, text in modules.items():
            (scratch / f"{module}.v").write_text(text)
        for command in commands:
            try:
                done = subprocess.run(
                    command, cwd=scratch, env=tool.environment(), capture_output=True, text=True
                )
            except OSError as error:
                raise InputError(f"cannot run {command[0]}: {error.strerror}") from None
            if done.returncode:
                raise CheckError(f"{command[0]} failed:\n{(done.stdout + done.stderr)[-3000:]}")
        return (scratch / "program").read_bytes()


def _prune(folder: Path, used: str) -> None:
    """Keeps those that were used last."""
    with suppress(OSError):  # another process is pruning too
        os.utime(folder / used)
        programs = [path for path in folder.iterdir() if not path.suffix]
        for path in sorted(programs, key=lambda path: path.stat().st_mtime)[:-_BUILDS_KEPT]:
            path.unlink()
