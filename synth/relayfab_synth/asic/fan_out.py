"""Buffers the loads that ABC cannot see: the pins of flip-flops, macros and other modules."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import count
from typing import NamedTuple

from relayfab_synth.asic.library import FAN_OUT, Cell
from relayfab_synth.asic.netlist import Design, Instance, Module, Net

_TOLERANCE = 2.5
"""A net may bear this many times a buffer's usual load before a buffer saves more than it costs."""


class _Sink(NamedTuple):
    load_ff: float
    nets: list[Net]
    """The bus in which it is bit number `bit`."""
    bit: int


def buffer_boundaries(
    design: Design, cells: Mapping[str, Cell], buffer: str, pin_ff: float
) -> None:
    """The clock is ideal, so it gets no buffers."""
    loads: dict[tuple[str, str], list[float]] = {
        (name, pin): [0 if pin == cell.clock else load]
        for name, cell in cells.items()
        for pin, load in cell.inputs_ff.items()
    }
    usual = FAN_OUT * pin_ff
    for name, module in design.items():
        seen: dict[Net, float] = defaultdict(float)
        unseen: dict[Net, list[_Sink]] = defaultdict(list)
        for instance in module.instances:
            is_gate = instance.kind in cells and cells[instance.kind].clock is None
            for pin, nets in instance.pins.items():
                for bit, load in enumerate(loads.get((instance.kind, pin), ())):
                    if is_gate:
                        seen[nets[bit]] += load
                    elif load and isinstance(nets[bit], int):
                        unseen[nets[bit]].append(_Sink(load, nets, bit))
        trees = _Trees(module, buffer, cells[buffer], usual)
        for net, sinks in unseen.items():
            seen[net] += trees.drive(net, sinks)
        for label, port in module.ports.items():
            if port.is_input:
                loads[name, label] = [seen[net] for net in port.nets]


class _Trees:
    def __init__(self, module: Module, name: str, buffer: Cell, usual_ff: float) -> None:
        self._module, self._name, self._buffer, self._usual_ff = module, name, buffer, usual_ff
        self._fresh = count(max(module.nets(), default=1) + 1)

    def drive(self, net: Net, sinks: list[_Sink]) -> float:
        """Returns the load that is left on `net`."""
        while (load := sum(sink.load_ff for sink in sinks)) > _TOLERANCE * self._usual_ff:
            sinks = [self._buffered(net, share) for share in self._shares(sinks, load)]
        return load

    def _shares(self, sinks: list[_Sink], load: float) -> Iterator[list[_Sink]]:
        size = max(2, math.ceil(len(sinks) / math.ceil(load / (2 * self._usual_ff))))
        return (sinks[start : start + size] for start in range(0, len(sinks), size))

    def _buffered(self, net: Net, sinks: list[_Sink]) -> _Sink:
        ((pin, load),) = self._buffer.inputs_ff.items()
        output, source = next(self._fresh), [net]
        for sink in sinks:
            sink.nets[sink.bit] = output
        pins: dict[str, list[Net]] = {pin: source, self._buffer.outputs[0]: [output]}
        self._module.instances.append(Instance(f"fan_out{output}", self._name, pins))
        return _Sink(min(load, self._usual_ff), source, 0)
