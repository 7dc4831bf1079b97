"""Chooses which values get a wire, and names those; every other is written where it is used.

A value gets a wire if a signal names it, if it is shared and not trivial, if Verilog can take its
bits only from a name, if the expression that it feeds would be too long, or if a clocked block
would read several signals for it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from relayfab_synth.writer.circuit import Cell, Chunk, Circuit, Label, Statement, ones, readings
from relayfab_synth.writer.expressions import (
    Form,
    Text,
    applied,
    number,
    operands_for,
    span,
    word_for,
)
from relayfab_synth.writer.names import Names

LONGEST = 200
"""Characters in an expression, other than a list of short ones side by side."""
_SHORT = 60
_SIGNAL = re.compile(r"(?<![\w'$])[a-z_]\w*")
_TRIVIAL = {"~", "&", "|", "^", "==", "!=", "reduce|"}


@dataclass(eq=False)
class Wire:
    """Or a register, a memory or a port."""

    name: str
    holds: Chunk
    first: int = 0
    """The index of its lowest bit."""
    is_variable: bool = False
    value: str | None = None
    read: int = 0
    """A mask."""

    @property
    def range(self) -> str:
        top = self.first + self.holds.width - 1
        return f"[{top}:{self.first}] " if top else ""

    @property
    def stem(self) -> str:
        return self.name.strip("\\ _")

    def select(self, low: int, high: int) -> str:
        """Counted from its lowest bit."""
        if high - low == self.holds.width:
            return self.name
        return self.name + indices(self.first + low, self.first + high)

    def unread(self) -> Iterator[str]:
        unread, low = ones(self.holds.width) & ~self.read, 0
        for digit, run in groupby(reversed(f"{unread:b}")):
            high = low + len(list(run))
            if digit == "1":
                yield self.select(low, high)
            low = high


def indices(low: int, high: int) -> str:
    return f"[{high - 1}:{low}]" if high - low > 1 else f"[{low}]"


class Wires:
    def __init__(self, circuit: Circuit) -> None:
        self.names = Names()
        self.of_cell: dict[Cell, Wire] = {}
        self.assigned: list[Wire] = []
        """With a value or a process, each after those that it reads."""
        self.states: dict[tuple[Cell, int], str] = {}
        self._circuit = circuit
        self._texts: dict[Chunk, Text] = {}
        self._uses: dict[Cell, Counter[Chunk]] = defaultdict(Counter)
        self._feeds: dict[Cell, tuple[str, str]] = {}
        """The name of what a cell feeds, and its part in that, if it is not just an operand."""
        self._labels: dict[Cell | int, list[tuple[Chunk, Label]]] = defaultdict(list)
        for chunk, label in circuit.labels.items():
            self._labels[chunk.source].append((chunk, label))
        self.ports = {port.name: self.names.exactly(port.name) for port in circuit.ports}
        self._outputs = {p.value: p.name for p in reversed(circuit.ports) if not p.is_input}
        self.instances = [self.names.like(each.name) for each in circuit.instances]

        self._name_sources("input", "reg", "memory", "wire", "loop")
        self._use_roots()
        for cell in reversed(circuit.cells):
            if cell.operands and cell in self._uses:
                self._place(cell)
        self._name_sources("pin")
        for cell in circuit.cells:
            if cell.operands and cell in self._uses:
                self._write(cell)
        for block in circuit.clocked:
            self._shorten(block.body)

    def of(self, chunk: Chunk) -> Wire:
        """For bits of a source or a process."""
        assert isinstance(chunk.source, Cell)
        return self.of_cell[chunk.source]

    def text(self, chunk: Chunk, beside: Chunk | None = None) -> Text:
        """A constant `beside` a state machine's register is named for its state."""
        cell = chunk.source
        if isinstance(cell, int):
            return self._texts.get(chunk) or self._constant(cell, chunk.width, beside)
        if chunk not in self._texts:
            wire, label = self.of_cell[cell], self._circuit.labels.get(chunk)
            low = chunk.low - wire.holds.low
            wire.read |= ones(chunk.width) << low
            is_whole = chunk == wire.holds and not wire.first
            form = Form.NAME if is_whole else Form.CLOSED
            self._texts[chunk] = Text(wire.select(low, low + chunk.width), form)
            if label and label.kept and chunk != wire.holds:
                self._give_wire(chunk, label.name)
        return self._texts[chunk]

    def _constant(self, value: int, width: int, beside: Chunk | None) -> Text:
        cell = beside.source if beside else None
        if not isinstance(cell, Cell) or value not in cell.states or beside != cell.whole:
            return number(value, width)
        if (cell, value) not in self.states:
            machine = cell.names[0].removesuffix("_state")
            self.states[cell, value] = self.names.like(f"{machine}_{cell.states[value]}".upper())
        return Text(self.states[cell, value])

    def _name_sources(self, *kinds: str) -> None:
        sources = [cell for kind in kinds for cell in self._circuit.cells if cell.kind == kind]
        wanted = Counter(cell.names[0] for cell in sources)
        for cell in sources:
            port, own = self._outputs.get(cell.whole), cell.names[0]
            if cell.kind == "input":
                name = self.ports[own]
            elif port:
                name = self.ports[port]
            elif cell.kind == "pin" and cell not in self._uses:
                name = self.names.like(f"{own}_unused")
            else:
                name = self.names.like(*cell.names[-1 if wanted[own] > 1 else 0 :])
            wire = self.of_cell[cell] = Wire(name, cell.whole)
            wire.is_variable = cell.kind in ("reg", "memory")
            if cell.kind == "pin" and cell not in self._uses:
                wire.read = ones(cell.width)

    def _use_roots(self) -> None:
        for port in self._circuit.ports:
            if not port.is_input:
                self._use(port.value, port.name, "")
        for instance in self._circuit.instances:
            for port in instance.ports:
                if port.is_input:
                    self._use(port.value, f"{instance.name}_{port.name}", "")
        bodies = [self._circuit.continuous, *(block.body for block in self._circuit.clocked)]
        for body in bodies:
            for value, target, role in readings(body):
                self._use(value, self.of(target).stem, role)
        for block in self._circuit.clocked:
            self._use(block.clock, "clock", "")

    def _use(self, chunk: Chunk, fed: str, role: str, count: int = 1) -> None:
        if isinstance(chunk.source, Cell):
            self._uses[chunk.source][chunk] += count
            self._feeds.setdefault(chunk.source, (fed, role))

    def _place(self, cell: Cell) -> None:
        """After all that it feeds, so that its uses are known."""
        uses, labels = self._uses[cell], self._labels.get(cell, [])
        low, high = span(cell, min(each.low for each in uses), max(each.high for each in uses))
        held = Chunk(cell, low, high)
        covering = [each for each in labels if each[0].low <= low and high <= each[0].high]
        covering.sort(key=lambda each: (not each[1].kept, each[0].width))
        if labels:
            self._feeds[cell] = (covering or labels)[0][1].name, ""
        is_named = held in self._outputs or bool(covering and covering[0][1].kept)
        if is_named or not self._is_inline(cell, held):
            wire = self.of_cell[cell] = Wire("", held, is_variable=cell.kind == "process")
            if held in self._outputs:
                wire.name = self.ports[self._outputs[held]]
            elif covering:
                wire.name = self.names.like(covering[0][1].name)
                wire.first = low - covering[0][0].low
            uses = Counter([held])
        for chunk, count in uses.items():
            operands = operands_for(cell, chunk.low, chunk.high)
            for operand in dict.fromkeys(operands) if cell.kind == "cat" else operands:
                self._use(operand, self._feeds[cell][0], "", count)

    def _is_inline(self, cell: Cell, held: Chunk) -> bool:
        """If it is used once, or reads better written twice than named."""
        varying = {each for each in cell.operands if isinstance(each.source, Cell)}
        if cell.kind == "cat" and len(varying) == 1:
            return True
        if cell.kind == "process" or list(self._uses[cell]) != [held]:
            return False
        is_trivial = cell.kind in _TRIVIAL and held.width == 1
        return self._uses[cell][held] == 1 or (is_trivial and all(map(self._is_simple, varying)))

    def _is_simple(self, chunk: Chunk, may_invert: bool = True) -> bool:
        cell = chunk.source
        if isinstance(cell, int) or not cell.operands:
            return True
        if any(label.kept for _, label in self._labels.get(cell, ())):
            return True
        return may_invert and cell.kind == "~" and self._is_simple(cell.operands[0], False)

    def _write(self, cell: Cell) -> None:
        """After its operands."""
        if not (wire := self.of_cell.get(cell)):
            self._texts |= {chunk: self._expression(cell, chunk) for chunk in self._uses[cell]}
            return
        if cell.kind == "process":
            for operand in cell.operands:
                self.text(operand)  # for any wire that it needs to come first
        else:
            wire.value = self._expression(cell, wire.holds).text
        wire.name = wire.name or self.names.like(self._derived_name(cell))
        self.assigned.append(wire)

    def _expression(self, cell: Cell, held: Chunk) -> Text:
        operands = operands_for(cell, held.low, held.high)
        if cell.kind == "part" and self.text(operands[0]).form is not Form.NAME:
            self._give_wire(operands[0], f"{self._feeds[cell][0]}_among")
        beside = operands[0] if cell.kind in ("==", "!=") else None
        while True:
            texts = [self.text(each, beside) for each in operands]
            text = applied(cell.kind, held.width, texts)
            inline = [
                (len(own.text), at)
                for at, (own, each) in enumerate(zip(texts, operands, strict=True))
                if isinstance(each.source, Cell) and each.source not in self.of_cell
            ]
            length, longest = max(inline, default=(0, 0))
            if len(text.text) <= LONGEST or length <= _SHORT or texts[longest].form is Form.NAME:
                return text
            chunk = operands[longest]
            assert isinstance(chunk.source, Cell)
            label = self._circuit.labels.get(chunk)
            self._give_wire(chunk, label.name if label else self._derived_name(chunk.source))

    def _shorten(self, clocked: Sequence[Statement]) -> None:
        """A simulator works out a clocked block in every cycle, but a wire only upon a change."""
        for value, target, role in readings(clocked):
            if isinstance(value.source, Cell) and value.source.kind == "word":
                continue  # tools find a RAM by a read that stands in the block
            if len(_SIGNAL.findall(self.text(value).text)) > (2 if role == "when" else 1):
                self._give_wire(value, f"{self.of(target).stem}_{role}")

    def _derived_name(self, cell: Cell) -> str:
        fed, role = self._feeds[cell]
        return f"{fed}_{role or word_for(cell)}"

    def _give_wire(self, chunk: Chunk, name: str) -> None:
        wire = Wire(
            self.names.like(name), chunk, value=self.text(chunk).text, read=ones(chunk.width)
        )
        self.assigned.append(wire)
        self._texts[chunk] = Text(wire.name, Form.NAME)
