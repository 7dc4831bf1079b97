"""A flat ECP5 netlist, in Yosys's JSON, as a graph whose cells and nets have readable names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

REGISTER = "register"
"""The attribute of a wire that the source declares as a register, among the net's many names."""
Bit = int | str
"""A net's number, or a constant."""
Cell = dict[str, Any]
_CLOCK_PINS = ("CLK", "CLKA", "CLKB", "WCK")


def pins(cell: Cell, direction: str) -> Iterator[tuple[str, int, int]]:
    """(port, index, net) of each pin that is not tied off."""
    for port, bits in cell["connections"].items():
        if cell["port_directions"][port] == direction:
            yield from ((port, at, bit) for at, bit in enumerate(bits) if isinstance(bit, int))


def clock_of(cell: Cell, port: str) -> Bit | None:
    """The clock that samples or launches this port; None if the port is combinational."""
    connections: dict[str, list[Bit]] = cell["connections"]
    if cell["type"] == "DP16KD":
        return connections["CLKB" if re.match("[A-Z]+?B", port) else "CLKA"][0]
    if cell["type"] == "TRELLIS_DPR16X4" and port in ("RAD", "DO"):
        return None
    return next((connections[pin][0] for pin in _CLOCK_PINS if connections.get(pin)), None)


class Netlist:
    """Each cell is named for the register or memory that it is, or else for one that it feeds."""

    def __init__(self, module: dict[str, Any]) -> None:
        self.ports: dict[str, Any] = module["ports"]
        self.cells: dict[str, Cell] = {}
        self.drivers: dict[int, tuple[Cell, str]] = {}
        self.loads: dict[int, list[tuple[Cell, str, int]]] = defaultdict(list)
        wires = module["netnames"]
        cells = {name: cell for name, cell in module["cells"].items() if cell["connections"]}
        for cell in cells.values():
            self._connect(cell)
        port_bits = (bit for port in self.ports.values() for bit in port["bits"])
        used = (bit for bit in (*self.drivers, *self.loads, *port_bits) if isinstance(bit, int))
        self._fresh = count(max(used) + 1)
        self._name_cells(cells, _best_names(wires))

    def _connect(self, cell: Cell) -> None:
        for port, _, bit in pins(cell, "output"):
            self.drivers[bit] = cell, port
        for port, at, bit in pins(cell, "input"):
            self.loads[bit].append((cell, port, at))

    def _enter(self, cell: Cell, owner: str) -> None:
        cell["owner"] = owner
        self.cells[f"{owner}#{len(self.cells)}"] = cell

    def _name_cells(self, cells: dict[str, Cell], names: dict[Bit, str]) -> None:
        named = []
        for name, cell in cells.items():
            if cell["type"] == "TRELLIS_FF":
                owner = names.get(cell["connections"]["Q"][0])
            else:
                owner = None if "$" in name[:1] else re.sub(r"(\.\d+)+$", "", name)
            if owner:
                self._enter(cell, owner)
                named.append(cell)
        for cell in named:  # which grows, so that the nearest register names each cell
            for _, _, bit in pins(cell, "input"):
                if bit in self.drivers and "owner" not in (source := self.drivers[bit][0]):
                    self._enter(source, cell["owner"])
                    named.append(source)
        for cell in cells.values():
            if "owner" not in cell:
                outputs = (names[bit] for _, _, bit in pins(cell, "output") if bit in names)
                self._enter(cell, next(outputs, cell["type"]))

    def new_net(self) -> int:
        return next(self._fresh)

    def add(self, cell: Cell, owner: str) -> None:
        self._enter(cell, owner)
        self._connect(cell)

    def clocks_reached(self, bits: Iterable[Bit], *, forwards: bool) -> set[Bit]:
        """Of the registers that these nets feed, or are fed by, through logic alone."""
        pending = [bit for bit in bits if isinstance(bit, int)]
        seen, clocks = set(pending), set[Bit]()
        while pending:
            bit = pending.pop()
            behind = [self.drivers[bit]] if bit in self.drivers else []
            for cell, port, *_ in self.loads.get(bit, []) if forwards else behind:
                if isinstance(clock := clock_of(cell, port), int):
                    clocks.add(clock)
                    continue
                for other, _, net in pins(cell, "output" if forwards else "input"):
                    if net not in seen and not isinstance(clock_of(cell, other), int):
                        seen.add(net)
                        pending.append(net)
        return clocks

    def as_module(self) -> dict[str, Any]:
        """Each net has the name of the port or the cell that drives it."""
        wires = {name: {"bits": port["bits"]} for name, port in self.ports.items()}
        for name, cell in self.cells.items():
            for port, at, bit in pins(cell, "output"):
                wires[f"{name}_{port}{at}"] = {"bits": [bit]}
        return {"ports": self.ports, "cells": self.cells, "netnames": wires}


def owner_of(name: str) -> str:
    """From the name that nextpnr gives a cell or a net, or a part of one."""
    return name.partition("#")[0]


def _best_names(wires: dict[str, Any]) -> dict[Bit, str]:
    def merit(name: str) -> tuple[bool, bool, int]:
        return REGISTER in wires[name].get("attributes", {}), "$" not in name, -len(name)

    return {
        bit: f"{name}[{at}]" if len(wires[name]["bits"]) > 1 else name
        for name in sorted(wires, key=merit)
        if not name.startswith("$")
        for at, bit in enumerate(wires[name]["bits"])
    }
