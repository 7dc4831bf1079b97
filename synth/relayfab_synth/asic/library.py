"""The user's cells: which of them to map to, and what each costs."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

from relayfab_model.errors import InputError
from relayfab_model.io.files import reading
from relayfab_synth.asic.energy import Energy, clock_pin, energy_of
from relayfab_synth.asic.liberty import Group, Tables, parse

MAPPED = "cells.lib"
"""One file, with only what the mapper needs, since ABC reads it again for each module."""
FAN_OUT = 8
"""The pins that one cell should drive."""

_TABLES = ("cell_rise", "cell_fall", "rise_transition", "fall_transition")
_NOT_LOGIC = ("memory", "bus", "bundle", "latch", "statetable", "test_cell", "ff_bank")
_SPECIAL = ("dont_use", "pad_cell", "is_macro_cell", "is_level_shifter", "is_isolation_cell")
_SLOW = 1.2
"""A buffer this much slower than the usual one is meant for hold times."""


@dataclass(frozen=True)
class Cell:
    area: float
    inputs_ff: dict[str, float]
    """The capacitance of each input pin."""
    outputs: tuple[str, ...]
    clock: str | None = None
    """A flip-flop's clock pin."""
    ps_per_ff: float = 0
    """What its load adds to its delay."""
    energy: Energy = field(default_factory=Energy)


@dataclass(frozen=True)
class Library:
    name: str
    """The user's files, for messages."""
    files: list[str]
    """Whole copies, under names of ours, so that nothing of the user's is part of a script."""
    cells: dict[str, Cell]
    buffer: str | None
    """The usual one. A library without delay tables has none, and cannot be timed."""
    buffer_ps: float
    """Its delay into `FAN_OUT` typical inputs."""
    flip_flop_ps: float
    """From clock to data."""
    port_ff: float
    """The load that is assumed on an output."""


def load_library(paths: Sequence[Path], folder: Path) -> Library:
    """Writes `MAPPED` and the copies in `folder`. A file with no logic, as a RAM's, is left out."""
    sources: dict[Path, Group] = {}
    files = []
    for index, path in enumerate(dict.fromkeys(paths)):
        with reading(path) as file:
            text = file.read().decode("ascii", errors="ignore")
        source = _logic_of(parse(text, path), f"f{index}_")
        if source.each("cell"):
            sources[path] = source
            files.append(f"cells_{index}.lib")
            (folder / files[-1]).write_text(text)
    name = ", ".join(map(str, paths))
    try:
        merged = _merged(sources)
        _check_complete(merged, name)
        homes = [(source, Tables(source)) for source in reversed(sources.values())]
        tables = {cell.name: found for source, found in homes for cell in source.each("cell")}
        library, unwanted = _surveyed(merged, tables, name, files)
    except InputError:
        raise
    except ValueError as cause:
        raise InputError(f"a number or a table in {name} is not valid: {cause}") from None
    merged.groups = [group for group in merged.groups if group.name not in unwanted]
    for group in merged.walk():
        group.groups = group.each("lu_table_template", "cell", "pin", "ff", "timing", *_TABLES)
    (folder / MAPPED).write_text("\n".join(merged.lines()) + "\n")
    return library


def _surveyed(
    merged: Group, tables: dict[str, Tables], name: str, files: list[str]
) -> tuple[Library, set[str]]:
    """With the cells not to map to."""
    groups = {cell.name: cell for cell in merged.each("cell")}
    cells = {label: _described(cell, tables[label]) for label, cell in groups.items()}
    pin_ff = median(load for cell in cells.values() for load in cell.inputs_ff.values())
    delays = {
        label: delay
        for label, cell in groups.items()
        if _kind(cell) == "buffer" and (delay := _delay_ps(cell, tables[label], FAN_OUT * pin_ff))
    }
    buffer = min(delays, key=lambda label: cells[label].area * delays[label] ** 2, default=None)
    usual_ps = delays[buffer] if buffer else 0
    for label, cell in groups.items():
        energy = energy_of(cell, tables[label], usual_ps, 2 * pin_ff)
        light, heavy = (_delay_ps(cell, tables[label], n * pin_ff) for n in (FAN_OUT / 2, FAN_OUT))
        slope = (heavy - light) / (FAN_OUT / 2 * pin_ff) if pin_ff else 0
        cells[label] = replace(cells[label], ps_per_ff=slope, energy=energy)
    unwanted = {label for label, delay in delays.items() if delay > _SLOW * usual_ps}
    flip_flop_ps = min(
        _delay_ps(groups[label], tables[label], pin_ff) for label in cells if cells[label].clock
    )
    library = Library(name, files, cells, buffer, usual_ps, flip_flop_ps, 3 * pin_ff)
    return library, unwanted | _larger_flip_flops(merged, cells)


def _pins(cell: Group, direction: str) -> list[Group]:
    return [pin for pin in cell.each("pin") if pin.get("direction") == direction]


def _is_logic(cell: Group) -> bool:
    outputs = _pins(cell, "output")
    return (
        (len(outputs) == 1 or bool(cell.each("ff")))
        and all(pin.get("function") and not pin.get("three_state") for pin in outputs)
        and not cell.each(*_NOT_LOGIC)
        and all(cell.get(name) != "true" for name in _SPECIAL)
    )


def _logic_of(source: Group, prefix: str) -> Group:
    """Its templates get `prefix`, since two files may give one name to different ones."""
    templates = source.each("lu_table_template")
    cells = [cell for cell in source.each("cell") if _is_logic(cell)]
    known = {template.name for template in templates}
    for group in (group for each in (*templates, *cells) for group in each.walk()):
        if group.kind in ("lu_table_template", *_TABLES) and group.name in known:
            group.name = prefix + group.name
    for cell in cells:
        cell.groups = [one for group in cell.groups for one in _one_by_one(group)]
    groups = [*templates, *source.each("power_lut_template"), *cells]
    simple = {name: value for name, value in source.simple.items() if "wire_load" not in name}
    return replace(source, name="cells", simple=simple, groups=groups)


def _one_by_one(group: Group) -> list[Group]:
    """`pin (A, B)` declares two."""
    names = group.name.split(",") if group.kind == "pin" else [group.name]
    return [replace(group, name=name.strip()) for name in names]


def _merged(sources: dict[Path, Group]) -> Group:
    """Of two cells of one name the first counts, as it does in OpenSTA."""
    first = next(iter(sources.values()), Group("library"))
    groups: dict[tuple[str, str], Group] = {}
    for path, source in sources.items():
        own, wanted = Tables(source), Tables(first)
        if not all(map(math.isclose, (own.unit_ps, own.unit_ff), (wanted.unit_ps, wanted.unit_ff))):
            raise InputError(
                f"{path} and {next(iter(sources))} differ in their units of time or capacitance"
            )
        for group in source.groups:
            groups.setdefault((group.kind, group.name), group)
    return replace(first, groups=sorted(groups.values(), key=lambda group: group.kind == "cell"))


def _described(cell: Group, tables: Tables) -> Cell:
    inputs = _pins(cell, "input")
    return Cell(
        float(cell.get("area", "0")),
        {pin.name: float(pin.get("capacitance", "0")) * tables.unit_ff for pin in inputs},
        tuple(pin.name for pin in _pins(cell, "output")),
        clock_pin(cell),
    )


def _kind(cell: Group) -> str:
    inputs, outputs = _pins(cell, "input"), _pins(cell, "output")
    if cell.each("ff"):
        return "flip-flop"
    if len(inputs) == len(outputs) == 1:
        return "inverter" if re.search("[!']", outputs[0].get("function")) else "buffer"
    return "gate of two inputs" if len(inputs) == 2 else "other"


def _check_complete(library: Group, name: str) -> None:
    kinds = {_kind(cell) for cell in library.each("cell")}
    for kind in ("flip-flop", "inverter", "buffer", "gate of two inputs"):
        if kind not in kinds:
            raise InputError(f"there is no {kind} in {name}; give every file of the library")


def _delay_ps(cell: Group, tables: Tables, load_ff: float) -> float:
    """After the sharpest edge in its tables."""
    found = (group for group in cell.walk() if group.kind in ("cell_rise", "cell_fall"))
    return tables.unit_ps * max((tables.value(table, 0, load_ff) for table in found), default=0)


def _larger_flip_flops(library: Group, cells: dict[str, Cell]) -> set[str]:
    """Yosys would take a large one over a small one whose output is inverted."""
    alike: dict[tuple[object, ...], list[str]] = {}
    for cell in library.each("cell"):
        for state in cell.each("ff"):
            parts = [state.get(name) for name in ("clocked_on", "clear", "preset")]
            parts.append(state.get("next_state").removeprefix("!"))
            behaviour = tuple(re.sub(r"\w+", "x", part) for part in parts)
            alike.setdefault(behaviour, []).append(cell.name)
    ranked = (sorted(names, key=lambda name: cells[name].area) for names in alike.values())
    return {name for names in ranked for name in names[1:]}
