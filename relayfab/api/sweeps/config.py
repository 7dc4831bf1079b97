"""A sweep's TOML file, and the points of its grid. docs/sweeps.md describes it."""

import difflib
import itertools
import math
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from relayfab.api.sweeps.commands import COMMANDS
from relayfab_model.files import read_text
from relayfab_model.spec.errors import InputError

MAX_POINTS = 100_000
_ALL_KEYS = {key: kind for command in COMMANDS.values() for key, kind in command.keys.items()}
_KINDS = {int: "a whole number", float: "a number", str: "text", bool: "true or false"}

Settings = dict[str, Any]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Plot(_Strict):
    x: str | None = None
    y: list[str] | str | None = None


class _File(_Strict):
    format_version: Literal[1] = 1
    command: str | None = None
    out: str | None = None
    grid: dict[str, Any]
    plot: Plot = Plot()


@dataclass(frozen=True)
class Point:
    settings: Settings
    """As the file has them."""
    labels: dict[str, Any]
    """Its place on each axis of the grid."""


@dataclass(frozen=True)
class Plan:
    command: str
    points: list[Point]
    axes: list[str]
    """The keys of the grid that have several values, less `seed`."""
    x: str | None
    measures: list[str]
    """To plot."""
    out: Path | None
    text: str


def read_plan(path: Path) -> Plan:
    text = read_text(path)
    try:
        return _plan(_validated(tomllib.loads(text)), path.parent, text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _unknown(what: str, key: str, known: Collection[str]) -> InputError:
    close = difflib.get_close_matches(key.lower(), known, 1, 0.55)
    advice = f"did you mean {close[0]!r}?" if close else f"there are {', '.join(known)}"
    return InputError(f"unknown {what} {key!r}; {advice}")


def _validated(document: dict[str, Any]) -> _File:
    try:
        return _File.model_validate(document)
    except ValidationError as errors:
        error = min(errors.errors(), key=lambda each: each["type"] != "extra_forbidden")
    *within, key = map(str, error["loc"][:2])
    if error["type"] != "extra_forbidden":
        raise InputError(f"`{'.'.join([*within, key])}`: {error['msg'].lower()}")
    if within:
        raise _unknown("key", key, Plot.model_fields)
    in_grid = difflib.get_close_matches(key, [*_ALL_KEYS, *_File.model_fields], 1, 0.55)
    if in_grid and in_grid[0] in _ALL_KEYS:
        raise InputError(f"unknown key {key!r}; did you mean {in_grid[0]!r}, under [grid]?")
    raise _unknown("key", key, _File.model_fields)


def _plan(file: _File, folder: Path, text: str) -> Plan:
    grid = {_key(key): _entries(_key(key), values) for key, values in file.grid.items()}
    if len(grid) < len(file.grid):
        raise InputError("[grid] has a key twice, with - and with _")
    if (count := math.prod(map(len, grid.values()))) > MAX_POINTS:
        raise InputError(f"the grid has {count:,} points; the limit is {MAX_POINTS:,}")
    used = {key for entries in grid.values() for entry in entries for key in entry}
    measures = [file.plot.y] if isinstance(file.plot.y, str) else file.plot.y or []
    route, simulate = COMMANDS["route"], COMMANDS["simulate"]
    timed = (used - route.keys.keys()) | (used & {"link_latency"})
    timed |= set(measures) & (set(simulate.measures) - set(route.measures))
    command = file.command or ("simulate" if timed else "route")
    if {"lower_bound", "all_seeing"} & set(measures) and command == "route":
        grid.setdefault("bounds", [{"bounds": True}])
    if command not in COMMANDS:
        raise _unknown("command", command, COMMANDS)
    for key in sorted(used - COMMANDS[command].keys.keys()):
        raise InputError(f"{key!r} does not apply to `{command}`; see the key `command`")
    for key in (key for key in ("trace", "topology") if key not in grid):
        raise InputError(f"[grid] needs `{key}`")
    _check_overrides(grid)

    axes = [key for key, entries in grid.items() if len(entries) > 1 and key != "seed"]
    points = [_point(grid, entries) for entries in itertools.product(*grid.values())]
    if file.plot.x is not None and file.plot.x not in (axes or grid):
        raise _unknown("axis to plot", file.plot.x, axes or grid)
    for measure in (each for each in measures if each not in COMMANDS[command].measures):
        raise _unknown("measure to plot", measure, COMMANDS[command].measures)
    out = None if file.out is None else folder / file.out
    return Plan(
        command, points, axes, file.plot.x, measures or list(COMMANDS[command].plotted), out, text
    )


def _key(key: str) -> str:
    if (name := key.replace("-", "_")) not in _ALL_KEYS:
        raise _unknown("key", key, _ALL_KEYS)
    return name


def _entries(axis: str, values: Any) -> list[Settings]:
    """A value is fixed, a list is an axis, and a table in it sets several keys together."""
    if values == []:
        raise InputError(f"`{axis}` is an empty list")
    entries: list[Settings] = []
    for value in values if isinstance(values, list) else [values]:
        table = value if isinstance(value, dict) else {axis: value}
        entry = {_key(key): _checked(_key(key), each) for key, each in table.items()}
        if axis not in entry:
            raise InputError(f"a table in the list `{axis}` needs the key `{axis}` too")
        entries += [entry] * (entry not in entries)
    return entries


def _checked(key: str, value: Any) -> Any:
    kind = _ALL_KEYS[key]
    listed = [value] if kind not in _KINDS and isinstance(value, str) else value
    try:
        return TypeAdapter(kind).validate_python(listed, strict=True)
    except ValidationError:
        wanted = _KINDS.get(kind, "text, or a list of texts")
        raise InputError(f"`{key}` must be {wanted}, not {value!r}") from None


def _check_overrides(grid: Mapping[str, list[Settings]]) -> None:
    """A table may override a fixed value, but nothing that another axis varies."""
    owners = {key: key for key, entries in grid.items() if len(entries) > 1}
    for axis, entries in grid.items():
        for key in {key for entry in entries for key in entry} - {axis}:
            if owners.setdefault(key, axis) != axis:
                raise InputError(f"`{key}` is set both in the list `{axis}` and in `{owners[key]}`")


def _point(grid: Mapping[str, list[Settings]], entries: tuple[Settings, ...]) -> Point:
    chosen = dict(zip(grid, entries, strict=True))
    settings, labels = {axis: entry[axis] for axis, entry in chosen.items()}, {}
    for axis, entry in chosen.items():
        others = {key: value for key, value in entry.items() if key != axis}
        settings |= others
        labels[axis] = cell(entry[axis])
        if others and sum(each[axis] == entry[axis] for each in grid[axis]) > 1:
            labels[axis] = f"{labels[axis]} " + " ".join(
                f"{k}={cell(v)}" for k, v in others.items()
            )
    return Point(settings, labels)


def cell(value: Any) -> Any:
    return " ".join(value) or "none" if isinstance(value, list) else value
