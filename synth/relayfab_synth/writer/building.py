"""Builds the circuit of a fragment. A combinational signal is only a label on its value."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from amaranth import ClockDomain, Instance, Signal, Value
from amaranth.hdl import Fragment

from relayfab_synth.writer.arrays import Array
from relayfab_synth.writer.circuit import (
    Arm,
    Assign,
    Bits,
    Cell,
    Choice,
    Circuit,
    Clocked,
    Placed,
    Port,
    Statement,
    assignments,
    constant,
    cut,
    joined,
    ones,
    readings,
    resized,
)
from relayfab_synth.writer.flattening import Flattened, Write, targets
from relayfab_synth.writer.labels import Labels, states_of
from relayfab_synth.writer.lowering import Scope
from relayfab_synth.writer.operators import Operators
from relayfab_synth.writer.segments import Segment, Segments
from relayfab_synth.writer.statements import is_woken_by_reset, multiplexed, nested
from relayfab_synth.writer.variables import name_after_variables

Ports = Sequence[tuple[str, bool, Value]]
"""(name, is an input, value)."""


def build_circuit(fragment: Fragment, ports: Ports) -> Circuit:
    return _Builder(fragment).build(ports)


class _Builder:
    def __init__(self, fragment: Fragment) -> None:
        self._make, self._flat, self._labels = Operators(), Flattened(), Labels()
        self._circuit = Circuit(self._make.cells)
        self._top = Scope(self._make, self._read, fragment.domains)
        self._flat.add(fragment, self._top)
        self._sources: list[tuple[Cell, Value, Scope]] = []
        """What drives the values that no statement assigns."""
        self._registers: dict[ClockDomain, list[tuple[Cell, Segment]]] = defaultdict(list)
        self._loops: dict[Segment, Cell] = {}
        self._settled: list[Segment] = []

    def build(self, ports: Ports) -> Circuit:
        circuit, instances = self._circuit, self._flat.instances
        inputs = self._connect(ports, "", self._top)
        pins = [self._connect(_ports_of(each), f"{name}_", at) for name, each, at in instances]
        arrays = [Array(self._make, self._labels, *each) for each in self._flat.memories]
        self._sources += [source for array in arrays for source in array.sources]
        self._divide()
        name_after_variables(segment.signal for segment in self._segments)
        self._make_registers()
        for segment in self._segments:
            self._settle(segment)
        circuit.labels = self._labels.on_values(self._make, self._top, self._settled)
        circuit.ports = self._ports(ports, inputs, self._top)
        for (name, instance, scope), own in zip(instances, pins, strict=True):
            connected = self._ports(_ports_of(instance), own, scope)
            circuit.instances.append(Placed(instance.type, name, instance.parameters, connected))
        bodies = {domain: self._clocked(domain) for domain in self._registers}
        for array in arrays:
            circuit.continuous += array.continuous()
            for domain, statements in array.clocked():
                bodies.setdefault(domain, []).extend(statements)
        for domain, body in bodies.items():
            (clock,) = self._top.bits(domain.clk)
            circuit.clocked.append(Clocked(f"{domain.clk_edge}edge", clock, body))
        return circuit

    def _connect(self, ports: Ports, prefix: str, scope: Scope) -> dict[str, Cell]:
        """A source for each input of the module; or with a prefix, each output of an instance."""
        cells = {}
        for name, is_input, value in ports:
            self._labels.join(value, prefix, name)
            if is_input != bool(prefix) and len(value):
                cell = Cell("pin" if prefix else "input", len(value), names=(prefix + name,))
                cells[name] = self._make.add(cell)
                self._sources.append((cell, value, scope))
        return cells

    def _ports(self, ports: Ports, sources: dict[str, Cell], scope: Scope) -> list[Port]:
        return [
            Port(name, is_input, self._make.chunk(bits))
            for name, is_input, value in ports
            if (bits := (sources[name].whole,) if name in sources else scope.bits(value))
        ]

    def _divide(self) -> None:
        sourced = [(cell, each) for cell, value, at in self._sources for each in targets(value, at)]
        written = [write.target for writes in self._flat.writes.values() for write in writes]
        self._segments = Segments([target for _, target in sourced] + written)
        for cell, target in sourced:
            for segment in self._segments.driven(target, cell):
                low = target.offset + segment.low - target.low
                segment.bits = (cell.whole.part(low, low + segment.width),)
                self._settled.append(segment)
        for domain, writes in self._flat.writes.items():
            for write in writes:
                for segment in self._segments.driven(write.target, domain or "comb"):
                    segment.writes.append(write)

    def _make_registers(self) -> None:
        runs = groupby(self._segments, lambda segment: (id(segment.signal), segment.driver))
        for (_, domain), run in runs:
            if not isinstance(domain, ClockDomain):
                continue
            if domain.async_reset:
                raise NotImplementedError("an asynchronous reset cannot be written as Verilog")
            first, *_ = segments = list(run)
            signal, width = first.signal, segments[-1].high - first.low
            cell = Cell("reg", width, names=self._labels.of_register(first))
            cell.is_reset = domain.rst is not None and not signal.reset_less
            cell.states = states_of(signal) if width == len(signal) else {}
            self._registers[domain].append((self._make.add(cell), first))
            for segment in segments:
                segment.bits = (cell.whole.part(segment.low - first.low, segment.high - first.low),)
            self._settled += segments

    def _read(self, signal: Signal, low: int, high: int) -> Bits:
        if not (segments := self._segments.of(signal, low, high)):
            return constant(signal.init >> low, high - low)
        bits = joined(chunk for each in segments for chunk in each.bits or self._loop(each))
        return cut(bits, low - segments[0].low, high - segments[0].low)

    def _loop(self, segment: Segment) -> Bits:
        """For a segment that is read on the way to its own value."""
        if segment not in self._loops:
            names = (self._labels.of_segment(segment),)
            self._loops[segment] = self._make.add(Cell("loop", segment.width, names=names))
        return (self._loops[segment].whole,)

    def _settle(self, first: Segment) -> None:
        """Gives it its value, after all that it reads. A chain may be too long for recursion."""
        stack, begun = [(first, self._needed_by(first))], {first}
        while first.bits is None:
            segment, needed = stack[-1]
            if other := next((s for s in needed if s.bits is None and s not in begun), None):
                begun.add(other)
                stack.append((other, self._needed_by(other)))
                continue
            stack.pop()
            bits = self._value(segment)
            if loop := self._loops.get(segment):
                self._circuit.continuous.append(Assign(loop.whole, self._make.chunk(bits)))
                bits = (loop.whole,)
            segment.bits = bits
            self._settled.append(segment)

    def _needed_by(self, segment: Segment) -> Iterator[Segment]:
        for write in segment.writes:
            for value in (*(decision.test for decision, _ in write.target.path), write.value):
                for reading in write.scope.signals_in(value):
                    yield from self._segments.of(*reading)

    def _value(self, segment: Segment) -> Bits:
        before, writes = constant(segment.signal.init >> segment.low, segment.width), segment.writes
        if plain := [at for at, write in enumerate(writes) if not write.target.path]:
            before = _written(writes[plain[-1]], segment.low, segment.high)
            writes = writes[plain[-1] + 1 :]
        if not writes:
            return before
        process = Cell("process", segment.width)

        def assign(write: Write) -> Assign:
            bits = _written(write, segment.low, segment.high)
            return Assign(process.whole, self._make.chunk(bits))

        body = nested(self._make, writes, assign)
        if all(isinstance(each, Assign) for each in body) or not is_woken_by_reset(body):
            return multiplexed(self._make, body, before)
        process.body = [Assign(process.whole, self._make.chunk(before)), *body]
        process.operands = tuple(value for value, _, _ in readings(process.body))
        return (self._make.add(process).whole,)

    def _clocked(self, domain: ClockDomain) -> list[Statement]:
        def assign(write: Write) -> Assign:
            signal, low, high, _, _ = write.target
            (target,) = self._read(signal, low, high)
            return Assign(target, self._make.chunk(_written(write, low, high)))

        body = nested(self._make, self._flat.writes[domain], assign)
        written: dict[object, int] = defaultdict(int)
        for target, _, _ in assignments(body):
            written[target.source] |= ones(target.width) << target.low
        held, resets = [], []
        for cell, first in self._registers[domain]:
            if cell.is_reset:
                resets.append(
                    Assign(cell.whole, *constant(first.signal.init >> first.low, cell.width))
                )
            elif written[cell] != ones(cell.width):  # under a condition that never holds
                held.append(Assign(cell.whole, cell.whole))
        if resets:
            body.append(Choice([Arm(self._top.bits(domain.rst)[0], resets)]))
        return [*held, *body]


def _written(write: Write, low: int, high: int) -> Bits:
    """What it gives these bits of its signal."""
    bits, signed = write.scope.lower(write.value)
    shift = write.target.offset - write.target.low
    return cut(resized(bits, high + shift, signed), low + shift, high + shift)


def _ports_of(instance: Instance) -> Ports:
    if not all(isinstance(value, Value) for value, _ in instance.ports.values()):
        raise NotImplementedError(f"the pads of {instance.type} cannot be written as Verilog")
    return [(name, way == "i", value) for name, (value, way) in instance.ports.items()]
