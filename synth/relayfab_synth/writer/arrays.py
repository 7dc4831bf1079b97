"""A memory that stays within its module, in the form from which tools infer a RAM."""

from collections.abc import Iterator

from amaranth import ClockDomain, Value
from amaranth.hdl import MemoryInstance, Shape

from relayfab_synth.writer.circuit import (
    Arm,
    Assign,
    Bits,
    Cell,
    Choice,
    Chunk,
    Statement,
    constant,
    cut,
    value_of,
)
from relayfab_synth.writer.labels import Labels
from relayfab_synth.writer.lowering import Scope
from relayfab_synth.writer.names import prefixed
from relayfab_synth.writer.operators import Operators


class Array:
    def __init__(
        self,
        make: Operators,
        labels: Labels,
        prefix: str,
        name: str,
        memory: MemoryInstance,
        scope: Scope,
    ) -> None:
        self._make, self._memory, self._scope = make, memory, scope
        width, full = Shape.cast(memory._data.shape).width, prefixed(prefix, name)
        self._words = make.add(Cell("memory", width, names=(name, full), depth=memory._data.depth))
        for role, ports in (("write", memory._write_ports), ("read", memory._read_ports)):
            for port in ports:
                for kind, value in {"enable": port._en, "address": port._addr}.items():
                    labels.join(value, f"{full}_", f"{role}_{kind}")
                labels.join(port._data, f"{full}_", f"{role}_data")
        self._reads = []
        for port in memory._read_ports:
            kind = "wire" if port._domain == "comb" else "reg"
            self._reads.append((make.add(Cell(kind, width, names=(f"{full}_read_data",))), port))
        self.sources = [(cell, port._data, scope) for cell, port in self._reads]

    def continuous(self) -> list[Assign]:
        return [self._read(cell, port._addr) for cell, port in self._reads if cell.kind == "wire"]

    def clocked(self) -> Iterator[tuple[ClockDomain, list[Statement]]]:
        writes = self._memory._write_ports
        for write in writes:
            address = self._make.chunk(self._address(write._addr))
            for enable, low, high, data in self._lanes(write):
                store = Assign(Chunk(self._words, low, high), data, address)
                yield self._scope.domain(write._domain), self._when(enable, store)
        for cell, port in self._reads:
            if cell.kind == "wire":
                continue
            body: list[Statement] = [self._read(cell, port._addr)]
            for write in (writes[number] for number in port._transparent_for):
                addresses = self._address(write._addr), self._address(port._addr)
                for enable, low, high, data in self._lanes(write):
                    both = self._make.bitwise("&", enable, self._make.compare("==", *addresses))
                    body += self._when(both, Assign(Chunk(cell, low, high), data))
            yield self._scope.domain(port._domain), self._when(self._scope.bits(port._en), *body)

    def _lanes(self, write: "MemoryInstance._WritePort") -> Iterator[tuple[Bits, int, int, Chunk]]:
        """The enable, the range and the data of each."""
        enables, data = self._scope.bits(write._en), self._scope.bits(write._data)
        for lane in range(len(write._en)):
            low, high = lane * write._granularity, (lane + 1) * write._granularity
            yield cut(enables, lane, lane + 1), low, high, self._make.chunk(cut(data, low, high))

    def _address(self, value: Value) -> Bits:
        return self._scope.bits(value) or constant(0, 1)

    def _read(self, into: Cell, address: Value) -> Assign:
        word = self._make.cell("word", into.width, (self._words.whole,), self._address(address))
        return Assign(into.whole, *word)

    def _when(self, enable: Bits, *body: Statement) -> list[Statement]:
        return [*body] if value_of(enable) else [Choice([Arm(self._make.chunk(enable), body)])]
