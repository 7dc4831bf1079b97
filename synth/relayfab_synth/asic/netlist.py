"""A mapped design, which keeps its hierarchy so that a module is held once."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

Net = int | str
"""A number, or a constant: 0, 1 or x."""


class Port(NamedTuple):
    is_input: bool
    nets: list[Net]


class Instance(NamedTuple):
    name: str
    kind: str
    """A cell of the library, or a module."""
    pins: dict[str, list[Net]]


@dataclass
class Module:
    ports: dict[str, Port]
    instances: list[Instance]

    def buses(self) -> Iterator[list[Net]]:
        yield from (port.nets for port in self.ports.values())
        yield from (nets for instance in self.instances for nets in instance.pins.values())

    def nets(self) -> set[int]:
        return {net for nets in self.buses() for net in nets if isinstance(net, int)}


Design = dict[str, Module]
"""Each module comes after those that it uses, so the top is last."""


def read_design(path: Path, top: str) -> Design:
    """From the JSON that Yosys writes."""
    written = json.loads(path.read_bytes())["modules"]
    design: Design = {}

    def visit(name: str) -> None:
        found = written[name]
        instances = [
            Instance(
                f"cell{index}" if cell["hide_name"] else label, cell["type"], cell["connections"]
            )
            for index, (label, cell) in enumerate(found["cells"].items())
            if cell["type"] != "$scopeinfo"
        ]
        for kind in dict.fromkeys(instance.kind for instance in instances):
            is_module = kind in written and "blackbox" not in written[kind]["attributes"]
            if is_module and kind not in design:
                visit(kind)
        ports = [(label, port) for label, port in found["ports"].items() if port["bits"]]
        design[name] = Module(
            {label: Port(port["direction"] == "input", port["bits"]) for label, port in ports},
            instances,
        )

    visit(top)
    return design


def uses(parts: Mapping[str, Mapping[str, int]], top: str) -> Counter[str]:
    """How often each module and each kind of cell occurs, given what each module holds."""
    known: dict[str, Counter[str]] = {}

    def within(name: str) -> Counter[str]:
        if name not in known:
            known[name] = total = Counter({name: 1})
            for kind, count in parts.get(name, {}).items():
                total.update({inner: count * each for inner, each in within(kind).items()})
        return known[name]

    return within(top)


def cell_counts(design: Design) -> dict[str, int]:
    parts = {name: Counter(each.kind for each in it.instances) for name, it in design.items()}
    counts = uses(parts, list(design)[-1])
    return {kind: count for kind, count in sorted(counts.items()) if kind not in design}


def verilog_lines(design: Design) -> Iterator[str]:
    for name, module in design.items():
        yield from _module_lines(name, module)


@cache
def _escaped(name: str) -> str:
    return name if name.isidentifier() else f"\\{name} "


def _module_lines(name: str, module: Module) -> Iterator[str]:
    yield f"module {_escaped(name)} ({', '.join(map(_escaped, module.ports))});"
    names: dict[Net, str] = {"0": "1'b0", "1": "1'b1", "x": "1'b0", "z": "1'b0"}
    aliases = []
    for label, port in sorted(module.ports.items(), key=lambda each: not each[1].is_input):
        spelt, is_bus = _escaped(label), len(port.nets) != 1
        width = f"[{len(port.nets) - 1}:0] " if is_bus else ""
        yield f"  {'input' if port.is_input else 'output'} {width}{spelt};"
        for index, net in enumerate(port.nets):
            bit = f"{spelt}[{index}]" if is_bus else spelt
            if names.setdefault(net, bit) != bit:
                aliases.append(f"  assign {bit} = {names[net]};")
    for net in sorted(module.nets()):
        if net not in names:
            names[net] = f"n{net}"
            yield f"  wire n{net};"
    yield from aliases
    for instance in module.instances:
        pins = ", ".join(
            f".{_escaped(pin)}({names[nets[0]]})"
            if len(nets) == 1
            else f".{_escaped(pin)}({{{', '.join(names[net] for net in reversed(nets))}}})"
            for pin, nets in instance.pins.items()
            if nets
        )
        yield f"  {_escaped(instance.kind)} \\{instance.name} ({pins});"
    yield "endmodule"
