"""Maps the gates of each module to the library's cells, with ABC.

Yosys could call ABC itself, but could not tell it that a macro's data come late.
"""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from relayfab_model.errors import InputError, warn
from relayfab_synth.asic import macros
from relayfab_synth.asic.library import FAN_OUT, MAPPED, Library
from relayfab_synth.asic.netlist import Design, Instance, Module, Net
from relayfab_synth.synthesis import Program, run

LOG = "abc.log"
_GATES = {
    "$_BUF_": ("A", "1 1"),
    "$_NOT_": ("A", "0 1"),
    "$_AND_": ("AB", "11 1"),
    "$_OR_": ("AB", "00 0"),
    "$_XOR_": ("AB", "01 1\n10 1"),
    "$_XNOR_": ("AB", "00 1\n11 1"),
    "$_MUX_": ("ABS", "1-0 1\n-11 1"),
}
"""The inputs of each of Yosys's gates, and its truth table in BLIF."""

_MAP = "strash; &get -n; &st; &nf -C 8; &put"
_SIZE = f"topo; buffer -p -N {FAN_OUT}; topo; upsize; dnsize"
_GAIN = 300
"""The load that the mapper expects of a cell, in per cent of its own input's."""


def beside(yosys: Program) -> Program:
    """The ABC that came with it."""
    home = Path(yosys.command[0])
    path = os.pathsep.join([str(home.resolve().parent), yosys.environment.get("PATH", "")])
    for name in ("yosys-abc", "berkeley-abc", "abc"):
        if found := shutil.which(name, path=path):
            return Program([found], yosys.environment)
    raise InputError(f"ABC is needed, and there is no yosys-abc beside {home} or on PATH")


def map_gates(
    abc: Program, folder: Path, design: Design, library: Library, macro_read_ps: float
) -> None:
    late_ps, indices = max(0, macro_read_ps - library.flip_flop_ps), []
    for index, module in enumerate(design.values()):
        if lines := list(_blif_lines(module, late_ps)):
            (folder / f"gates_{index}.blif").write_text("\n".join(lines) + "\n")
            indices.append(index)

    def succeeds(script: Iterator[str]) -> bool:
        (folder / "abc.script").write_text("\n".join(script) + "\n")
        error = run(abc, folder, LOG, "-s", "-f", "abc.script")
        return not error and all((folder / f"cells_{index}.blif").exists() for index in indices)

    constraints = f"set_driving_cell {library.buffer}\nset_load {library.port_ff}\n"
    (folder / "abc.constr").write_text(constraints)
    if not (library.buffer and succeeds(_for_speed(indices, library))):
        if not succeeds(_mapping(indices, "", "cells")):
            last = (folder / LOG).read_text(errors="replace").strip().rpartition("\n")[2]
            raise InputError(f"ABC cannot map to {library.name}: {last}")
        if library.buffer:
            warn(f"ABC cannot use the delay tables of {library.name}, so the cells are not sized")
    for index, module in enumerate(design.values()):
        blif = (folder / f"cells_{index}.blif").read_text() if index in indices else ""
        _replace_gates(module, blif)


def _mapping(indices: list[int], options: str, result: str) -> Iterator[str]:
    yield f"read_lib -w {options} {MAPPED}"
    for index in indices:
        yield f"read_blif -n gates_{index}.blif; {_MAP}; write_blif {result}_{index}.blif"


def _for_speed(indices: list[int], library: Library) -> Iterator[str]:
    """Without a slew and a gain, ABC would take all cells to be equally fast.

    With them it keeps only one size of each cell, so sizing needs the library afresh.
    """
    yield from _mapping(indices, f"-S {library.buffer_ps} -G {_GAIN}", "unsized")
    yield f"read_lib -w {MAPPED}; read_constr abc.constr"
    for index in indices:
        yield f"read_blif unsized_{index}.blif; {_SIZE}; write_blif cells_{index}.blif"


def _blif_lines(module: Module, late_ps: float) -> Iterator[str]:
    """There are none if no gate is of use. A macro's data come `late_ps` after a flip-flop's."""
    gates = [each for each in module.instances if each.kind in _GATES]
    others = Module(module.ports, [each for each in module.instances if each.kind not in _GATES])
    driven = {gate.pins["Y"][0] for gate in gates}
    read = {gate.pins[pin][0] for gate in gates for pin in _GATES[gate.kind][0]}
    inputs = sorted(net for net in read - driven if isinstance(net, int))
    if not (outputs := sorted(net for net in others.nets() if net in driven)):
        return
    yield ".model logic"
    yield ".inputs " + " ".join(f"n{net}" for net in inputs)
    yield ".outputs " + " ".join(f"n{net}" for net in outputs)
    for each in others.instances:
        if each.kind == macros.OUTPUT and each.pins["Q"][0] in read:
            yield f".input_arrival n{each.pins['Q'][0]} {late_ps} {late_ps}"
    # Yosys numbers its nets from 2, so the constants can go by the same rule.
    yield ".names n0\n.names nx\n.names n1\n1"
    for gate in gates:
        pins, table = _GATES[gate.kind]
        yield f".names {' '.join(f'n{gate.pins[pin][0]}' for pin in pins + 'Y')}\n{table}"
    yield ".end"


def _replace_gates(module: Module, blif: str) -> None:
    fresh = count(max(module.nets(), default=1) + 1)
    nets: dict[str, int] = defaultdict(lambda: next(fresh))
    same: dict[Net, Net] = {}
    instances = [each for each in module.instances if each.kind not in _GATES]
    for line in blif.replace("\\\n", "").splitlines():
        keyword, *words = line.split() or [""]
        if keyword in (".inputs", ".outputs"):
            nets.update((word, int(word[1:])) for word in words)
        elif keyword in (".barbuf", ".names"):
            same[nets[words[1]]] = nets[words[0]]
        elif keyword == ".gate":
            pairs = (word.split("=") for word in words[1:])
            pins: dict[str, list[Net]] = {pin: [nets[net]] for pin, net in pairs}
            if words[0] in ("_const0_", "_const1_"):
                same[pins["z"][0]] = words[0][-2]
            else:
                instances.append(Instance(f"g{next(fresh)}", words[0], pins))
    module.instances = instances
    if same:
        for bus in module.buses():
            bus[:] = [same.get(net, net) for net in bus]
