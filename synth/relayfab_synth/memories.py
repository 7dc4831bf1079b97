"""Puts each large memory in a wrapper module, which a user can swap for a macro."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from amaranth import ClockSignal, Instance
from amaranth.hdl import Fragment, MemoryInstance

from relayfab_hw.logic import MACRO_WORDS, index_bits

_INSTANCE = re.compile(r"^  (\w+) (?:\\\S+ |\w+) \($", re.MULTILINE)


@dataclass(frozen=True, order=True)
class Wrapper:
    """docs/guide/verilog.md has its contract."""

    top: str
    depth: int
    width: int

    @property
    def name(self) -> str:
        return f"{self.top}_ram_{self.depth}x{self.width}"

    @property
    def define(self) -> str:
        """The macro that leaves it out."""
        return f"{self.name}_external".upper()

    def ports(self) -> list[tuple[str, str, int]]:
        """(name, direction, bits)."""
        address = index_bits(self.depth)
        inputs = {"clk": 1, "write_enable": 1, "write_address": address, "write_data": self.width}
        inputs |= {"read_enable": 1, "read_address": address}
        outputs = [("read_data", "out", self.width)]
        return [(name, "in", bits) for name, bits in inputs.items()] + outputs

    def verilog(self) -> str:
        kinds = {"in": "input wire", "out": "output reg"}
        ports = ",\n".join(
            f"  {kinds[direction]} {f'[{bits - 1}:0] ' if bits > 1 else ''}{name}"
            for name, direction, bits in self.ports()
        )
        return f"""\
`ifndef {self.define}
module {self.name}(
{ports}
);
  reg [{self.width - 1}:0] words [{self.depth - 1}:0];
  always @(posedge clk) begin
    if (write_enable) words[write_address] <= write_data;
    if (read_enable) read_data <= words[read_address];
  end
endmodule
`endif
"""


def wrap_memories(fragment: Fragment, top: str) -> set[Wrapper]:
    """Replaces them in `fragment`, and returns the wrappers that it then needs."""
    wrappers, parts = set(), []
    for part, name, place in fragment.subfragments:
        if not isinstance(part, MemoryInstance):
            wrappers |= wrap_memories(part, top)
        elif _fits_a_wrapper(part):
            wrappers.add(wrapper := Wrapper(top, part._data.depth, len(part._write_ports[0]._data)))
            parts += [(instance, own, place) for own, instance in _copies(part, name, wrapper)]
            continue
        parts.append((part, name, place))
    fragment.subfragments = parts
    return wrappers


def _fits_a_wrapper(memory: MemoryInstance) -> bool:
    if memory._data.depth < MACRO_WORDS or len(memory._write_ports) != 1:
        return False
    (write,) = memory._write_ports
    return len(write._en) == 1 and all(
        read._domain == write._domain and not read._transparent_for for read in memory._read_ports
    )


def _copies(memory: MemoryInstance, name: str, wrapper: Wrapper) -> Iterator[tuple[str, Instance]]:
    """One for each read port, all written alike."""
    (write,) = memory._write_ports
    for number, read in enumerate(memory._read_ports):
        values = [ClockSignal(write._domain), write._en, write._addr, write._data]
        values += [read._en, read._addr, read._data]
        ports = [
            (direction[0], port, value)
            for (port, direction, _), value in zip(wrapper.ports(), values, strict=True)
        ]
        yield f"{name}_copy_{number}" if number else name, Instance(wrapper.name, *ports)


def listed_memories(modules: Mapping[str, str]) -> list[dict[str, Any]]:
    """For a manifest. `modules` has the top one first."""

    @cache
    def below(module: str) -> Counter[str]:
        parts = [name for name in _INSTANCE.findall(modules[module]) if name in modules]
        return sum(map(below, parts), Counter(parts))

    top = next(iter(modules))
    shapes = (re.fullmatch(rf"{top}_ram_(\d+)x(\d+)", name) for name in modules)
    return [
        {
            "module": wrapper.name,
            "define": wrapper.define,
            "depth": wrapper.depth,
            "width": wrapper.width,
            "instances": below(top)[wrapper.name],
            "ports": {name: {"direction": way, "bits": n} for name, way, n in wrapper.ports()},
        }
        for wrapper in sorted(Wrapper(top, *map(int, shape.groups())) for shape in shapes if shape)
    ]
