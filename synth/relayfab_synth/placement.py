"""Reads nextpnr's placement on an ECP5-85 into arrays for the annealer, and writes it back."""

import re
from collections import Counter
from graphlib import TopologicalSorter
from typing import Any

import numpy as np

from relayfab_synth import annealing
from relayfab_synth.annealing import Cells, Connections, Device
from relayfab_synth.netlist import Cell, pins

_BEL = "NEXTPNR_BEL"
_IN_A_TILE = [
    *(f"SLICE{part}.{kind}{half}" for kind in ("K", "FF") for part in "ABCD" for half in "01"),
    "SLICEC.RAMW",
]
_BLOCK_RAM_ROWS, _MULTIPLIER_ROWS = (22, 46, 70, 82), (10, 34, 58)
_BLOCK_RAM_COLUMNS = [
    first + 2 * each for first in (*range(4, 59, 9), *range(69, 115, 9)) for each in range(4)
]

# Rough figures for speed grade 8. They only guide the search: the result is timed by nextpnr.
_OUTPUT_NS = {"TRELLIS_FF": 0.4, "DP16KD": 4.3, "MULT18X18D": 3.1}
_LUT_NS, _CARRY_NS, _INTO_CARRY_NS, _LEAST_WIRE_NS, _CONTROL_PIN_NS = 0.2, 0.05, 0.25, 0.35, 0.4
_DEDICATED = ("DI", "FCI")
_UNTIMED = re.compile(r"CLK.*|WCK|WAD\d|WD")
_SEQUENTIAL = ("TRELLIS_FF", "TRELLIS_RAMW", "DP16KD")


def improve(module: dict[str, Any], *, sweeps: int, seed: int) -> float:
    """Moves the cells of a packed and placed module. Returns the annealer's estimate, in ns."""
    cells = list(module["cells"].values())
    drivers = {bit: at for at, cell in enumerate(cells) for _, _, bit in pins(cell, "output")}
    placed = _placed(cells, drivers)
    constants = {at for at, name in enumerate(module["cells"]) if name.startswith("$PACKER_")}
    wires = _connections(cells, {bit: at for bit, at in drivers.items() if at not in constants})
    estimate = annealing.anneal(placed, wires, _device(), sweeps=sweeps, seed=seed)
    for cell, (x, y, z), kind in zip(cells, placed.place, placed.kind, strict=True):
        if kind == annealing.BLOCK_RAM:
            cell["attributes"][_BEL] = f"X{x}/Y{y}/EBR{_BLOCK_RAM_COLUMNS.index(x) % 4}"
        elif kind != annealing.FIXED:
            cell["attributes"][_BEL] = f"X{x}/Y{y}/{_IN_A_TILE[z]}"
    return estimate


def _device() -> Device:
    is_logic = np.zeros((127, 96), bool)
    is_logic[2:125, 2:94] = True
    is_logic[:, [*_BLOCK_RAM_ROWS, *_MULTIPLIER_ROWS]] = False
    sites = [(x, y) for y in _BLOCK_RAM_ROWS for x in _BLOCK_RAM_COLUMNS]
    return Device(is_logic, np.array(sites))


def _place(cell: Cell) -> tuple[int, int, int]:
    x, y, part = cell["attributes"][_BEL].split("/")
    return int(x[1:]), int(y[1:]), _IN_A_TILE.index(part) if part in _IN_A_TILE else 0


def _kind(cell: Cell) -> int:
    if not cell["type"].startswith("TRELLIS_"):
        return annealing.BLOCK_RAM if cell["type"] == "DP16KD" else annealing.FIXED
    is_rigid = cell["type"] == "TRELLIS_RAMW" or cell["parameters"].get("MODE", "LOGIC") != "LOGIC"
    return annealing.RIGID if is_rigid else annealing.LOOSE


def _controls(cells: list[Cell], ports: tuple[str, ...], parameters: tuple[str, ...]) -> Any:
    numbers: dict[str, int] = {}
    keys = (
        [cell["connections"].get(port) or None for port in ports]
        + [cell["parameters"].get(name) for name in parameters]
        for cell in cells
    )
    return np.array([numbers.setdefault(repr(key), len(numbers)) for key in keys], np.int32)


def _placed(cells: list[Cell], drivers: dict[int, int]) -> Cells:
    place = np.array([_place(cell) for cell in cells], np.int64)
    kind, continues = np.array([_kind(cell) for cell in cells], np.int8), np.zeros(len(cells), bool)
    for at, cell in enumerate(cells):
        for port, _, bit in pins(cell, "input"):
            if port == "DI":
                kind[at] = kind[drivers[bit]] = max(kind[drivers[bit]], annealing.PAIRED)
            elif port == "FCI":
                continues[at] = place[at, 0] != place[drivers[bit], 0]
    tile = _controls(cells, ("CLK", "LSR"), ("CLKMUX", "LSRMUX", "SRMODE"))
    return Cells(place, kind, tile, _controls(cells, ("CE",), ("CEMUX", "GSR")), continues)


def _fixed_ns(source: Cell, sink: Cell, port: str, ends_path: bool) -> float:
    if port == "FCI":
        return _CARRY_NS
    ns = _OUTPUT_NS.get(source["type"], _LUT_NS)
    if port == "DI":
        return ns
    into_carry = sink["parameters"].get("MODE") == "CCU2"
    return ns + _LEAST_WIRE_NS + (_CONTROL_PIN_NS if ends_path else _INTO_CARRY_NS * into_carry)


def _connections(cells: list[Cell], drivers: dict[int, int]) -> Connections:
    found = [
        (drivers[bit], at, port, bit)
        for at, cell in enumerate(cells)
        for port, _, bit in pins(cell, "input")
        if bit in drivers and not _UNTIMED.fullmatch(port)
    ]
    loads, rows = Counter(bit for *_, bit in found), []
    flow: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(range(len(cells)), ()))
    for source, sink, port, bit in found:
        ends_path = cells[sink]["type"] in _SEQUENTIAL or port == "WRE"
        if not ends_path:
            flow.add(sink, source)
        # The loads of a net share wire, which grows with about the root of their number.
        share = 0.0 if port in _DEDICATED else loads[bit] ** -0.5
        ns = _fixed_ns(cells[source], cells[sink], port, ends_path)
        rows.append((source, sink, ns, ends_path, share))
    rank = {cell: at for at, cell in enumerate(flow.static_order())}
    rows.sort(key=lambda row: rank[row[0]])
    return Connections(*map(np.array, zip(*rows, strict=True)))
