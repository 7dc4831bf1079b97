"""Buffers the loads that ABC cannot see: the pins of flip-flops, macros and modules, and ports."""

import math
from collections import defaultdict
from collections.abc import Mapping
from itertools import count
from typing import NamedTuple

from relayfab_synth.asic.library import Cell
from relayfab_synth.asic.netlist import Design, Instance, Module, Net


class _Sink(NamedTuple):
    load_ff: float
    nets: list[Net]
    """The bus in which it is bit number `bit`."""
    bit: int


def buffer_heavy_nets(
    design: Design, cells: Mapping[str, Cell], buffer: str, buffer_ps: float, port_ff: float
) -> None:
    """No load is to delay its driver by more than `buffer_ps`. The ideal clock gets no buffers."""
    loads_ff = {
        (name, pin): [0 if pin == cell.clock else load]
        for name, cell in cells.items()
        for pin, load in cell.inputs_ff.items()
    }
    drives = {(name, pin): [it.ps_per_ff] for name, it in cells.items() for pin in it.outputs}
    for name, module in design.items():
        sinks: dict[Net, list[_Sink]] = defaultdict(list)
        drive: dict[Net, float] = defaultdict(lambda: cells[buffer].ps_per_ff)
        for instance in module.instances:
            for pin, nets in instance.pins.items():
                drive.update(zip(nets, drives.get((instance.kind, pin), ()), strict=False))
                for bit, load in enumerate(loads_ff.get((instance.kind, pin), ())):
                    if load and isinstance(nets[bit], int):
                        sinks[nets[bit]].append(_Sink(load, nets, bit))
        if name == next(reversed(design)):
            for net, outputs in _shared_outputs(module, port_ff).items():
                sinks[net] += outputs
        trees = _Trees(module, buffer, cells[buffer], buffer_ps)
        left_ff = {net: trees.lighten(net, drive[net], found) for net, found in sinks.items()}
        for label, port in module.ports.items():
            if port.is_input:
                loads_ff[name, label] = [left_ff.get(net, 0) for net in port.nets]
            else:
                drives[name, label] = [drive[net] for net in port.nets]


def _shared_outputs(top: Module, port_ff: float) -> dict[Net, list[_Sink]]:
    """Yosys merges equal registers, such as a bus's strobes, so one may drive many outputs."""
    outputs: dict[Net, list[_Sink]] = defaultdict(list)
    for port in top.ports.values():
        for bit, net in enumerate(port.nets):
            if not port.is_input and isinstance(net, int):
                outputs[net].append(_Sink(port_ff, port.nets, bit))
    return {net: sinks for net, sinks in outputs.items() if len(sinks) > 1}


class _Trees:
    def __init__(self, module: Module, name: str, buffer: Cell, most_ps: float) -> None:
        self._module, self._name, self._buffer, self._most_ps = module, name, buffer, most_ps
        self._fresh = count(max(module.nets(), default=1) + 1)

    def lighten(self, net: Net, ps_per_ff: float, sinks: list[_Sink]) -> float:
        """Returns the load that is left on `net`."""
        load = sum(sink.load_ff for sink in sinks)
        while load * ps_per_ff > self._most_ps:
            buffers = math.ceil(load * self._buffer.ps_per_ff / self._most_ps) or 1
            size = math.ceil(len(sinks) / buffers)
            shares = [sinks[start : start + size] for start in range(0, len(sinks), size)]
            lighter = len(shares) * sum(self._buffer.inputs_ff.values())
            if lighter > load / 2:
                break
            sinks, load = [self._buffered(net, share) for share in shares], lighter
        return load

    def _buffered(self, net: Net, sinks: list[_Sink]) -> _Sink:
        ((pin, load),) = self._buffer.inputs_ff.items()
        output, source = next(self._fresh), [net]
        for sink in sinks:
            sink.nets[sink.bit] = output
        pins: dict[str, list[Net]] = {pin: source, self._buffer.outputs[0]: [output]}
        self._module.instances.append(Instance(f"fan_out{output}", self._name, pins))
        return _Sink(load, source, 0)
