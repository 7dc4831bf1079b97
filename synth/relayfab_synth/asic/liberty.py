"""The Liberty format: its syntax, its units and its tables."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from relayfab_model.errors import InputError

_GAP = r"(?:[\s;\\]++|/\*.*?\*/|//[^\n]*+)*+"
_STATEMENT = re.compile(
    _GAP
    + r"(?:(?P<close>\})|(?P<name>[\w.]++)\s*+(?:"
    + r':[\s\\]*+(?P<value>"[^"]*+"|(?:[^;\n}/]++|/(?![*/]))++)'
    + rf'|\((?P<arguments>(?:"[^"]*+"|[^")]++)*+)\){_GAP}(?P<open>\{{)?))',
    re.DOTALL,
)


@dataclass(slots=True)
class Group:
    kind: str
    name: str = ""
    simple: dict[str, str] = field(default_factory=dict)
    """Attributes of the form `name : value`, as they were written."""
    complex: dict[str, str] = field(default_factory=dict)
    """Those of the form `name (values)`."""
    groups: list["Group"] = field(default_factory=list)

    def get(self, name: str, default: str = "") -> str:
        return self.simple.get(name, default).strip('" \t\r')

    def numbers(self, name: str) -> list[float]:
        return [float(each) for each in re.findall(r'[^\s",\\]+', self.complex.get(name, ""))]

    def each(self, *kinds: str) -> list["Group"]:
        return [group for group in self.groups if group.kind in kinds]

    def walk(self) -> Iterator["Group"]:
        yield self
        for group in self.groups:
            yield from group.walk()

    def lines(self) -> Iterator[str]:
        yield f"{self.kind} ({self.name}) {{"
        yield from (f"{name} : {value};" for name, value in self.simple.items())
        yield from (f"{name} ({values});" for name, values in self.complex.items())
        for group in self.groups:
            yield from group.lines()
        yield "}"


def parse(text: str, path: Path) -> Group:
    """The file's `library` group."""
    stack, at = [Group("file")], 0
    while found := _STATEMENT.match(text, at):
        close, name, value, arguments, opens = found.groups()
        if len(stack) == 1 and not (opens and name == "library"):
            break
        at = found.end()
        if close:
            done = stack.pop()
            if len(stack) == 1:
                return done
        elif opens:
            group = Group(name, arguments.replace('"', "").strip())
            stack[-1].groups.append(group)
            stack.append(group)
        elif value is not None:
            stack[-1].simple[name] = value
        else:
            stack[-1].complex[name] = arguments
    if len(stack) == 1:
        raise InputError(f"{path} is not a Liberty file: it does not start with `library (…) {{`")
    line = text.count("\n", 0, at) + 1
    raise InputError(f"{path} is cut short, or is not valid Liberty, after line {line}")


class Tables:
    """Looks up a library's tables, whatever its units."""

    def __init__(self, library: Group) -> None:
        kinds = ("lu_table_template", "power_lut_template")
        self._templates = {each.name: each for each in library.each(*kinds)}
        self.unit_ps = _quantity(library.get("time_unit", "1ns")) * 1e12
        self.unit_ff = _quantity(library.complex.get("capacitive_load_unit", "1pf")) * 1e15
        self.unit_nw = _quantity(library.get("leakage_power_unit", "1nW")) * 1e9
        self.volts = float(library.get("nom_voltage", "0"))

    def value(self, table: Group, slew_ps: float, load_ff: float) -> float:
        """In the library's unit. Beyond its edges, a table is taken to be level."""
        template = self._templates.get(table.name, table)
        values = np.array(table.numbers("values"))
        for axis in (1, 2, 3):
            index = table.numbers(f"index_{axis}") or template.numbers(f"index_{axis}")
            if index and len(values) > 1:
                is_load = "capacitance" in template.get(f"variable_{axis}")
                at = load_ff / self.unit_ff if is_load else slew_ps / self.unit_ps
                columns = values.reshape(len(index), -1).T
                values = np.array([np.interp(at, index, column) for column in columns])
        return float(values.item())


def _quantity(text: str) -> float:
    """As in `10ps` or `1, pf`."""
    found = re.fullmatch(r"([\d.]+)([fpnum]?)[sfw]", re.sub(r'[\s",]', "", text.lower()))
    if not found:
        raise ValueError(f"{text} is not a unit")
    return float(found[1]) / 1000.0 ** ["", "m", "u", "n", "p", "f"].index(found[2])
