"""Prints a circuit as a module."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from amaranth import Const

from relayfab_synth.writer.circuit import (
    Assign,
    Cell,
    Choice,
    Chunk,
    Circuit,
    Placed,
    Statement,
    ones,
)
from relayfab_synth.writer.expressions import number
from relayfab_synth.writer.names import escaped
from relayfab_synth.writer.wires import Wire, Wires, indices

_COLUMNS = 120
_BREAK = re.compile(r"(?<=,) | (?=[?:|&^+] )")
_NESTING = {"(": 1, "{": 1, "[": 1, ")": -1, "}": -1, "]": -1}
_LOOP = """\
// verilator lint_save
// verilator lint_off UNOPTFLAT
{}  // Some of its bits feed others.
// verilator lint_restore"""


def module_text(name: str, circuit: Circuit) -> str:
    return _Printer(circuit).module(name)


class _Printer:
    def __init__(self, circuit: Circuit) -> None:
        self._circuit, self._wires = circuit, Wires(circuit)

    def module(self, name: str) -> str:
        circuit, wires = self._circuit, self._wires
        # Printing these names further wires and states, and shows which bits are read.
        outputs = list(self._outputs())
        instances = list(map(self._instance, circuit.instances, wires.instances))
        blocks = []
        for edge, clock, body in circuit.clocked:
            opening = f"always @({edge} {wires.text(clock).closed}) begin"
            blocks.append([opening, *_indented(self._body(body, "<=")), "end"])
        continuous = [f"assign {line}" for line in self._body(circuit.continuous, "=")]
        logic = [line for wire in wires.assigned for line in self._assigned(wire)]
        ports = set(wires.ports.values())
        sources = [wire for cell, wire in wires.of_cell.items() if not cell.operands]
        declared = [wire for wire in sources + wires.assigned if wire.name not in ports]
        paragraphs = [
            [
                f"localparam {wires.of_cell[cell].range}{state} = {number(value, cell.width).text};"
                for (cell, value), state in sorted(wires.states.items(), key=_state_order)
            ],
            *(
                [line for wire in declared if wire.is_variable == kind for line in _declared(wire)]
                for kind in (True, False)
            ),
            continuous + logic + outputs,
            *instances,
            *blocks,
            self._sink(),
        ]
        text = "\n".join(_paragraph(lines) for lines in paragraphs if lines)
        return (
            f"module {escaped(name)}(\n{_paragraph(_listed(self._header()))});\n{text}endmodule\n"
        )

    def _header(self) -> list[str]:
        variables = {wire.name for wire in self._wires.of_cell.values() if wire.is_variable}
        lines = []
        for port in self._circuit.ports:
            name = self._wires.ports[port.name]
            way = "input" if port.is_input else "output reg" if name in variables else "output"
            lines.append(f"{way} {Wire(name, port.value).range}{name}")
        return lines

    def _outputs(self) -> Iterator[str]:
        for port in self._circuit.ports:
            name = self._wires.ports[port.name]
            if not port.is_input and (value := self._wires.text(port.value).text) != name:
                yield f"assign {name} = {value};"

    def _assigned(self, wire: Wire) -> list[str]:
        if wire.value is not None:
            return [f"assign {wire.name} = {wire.value};"]
        process = wire.holds.source
        assert isinstance(process, Cell)
        return ["always @* begin", *_indented(self._body(process.body, "=")), "end"]

    def _instance(self, instance: Placed, name: str) -> list[str]:
        pins = []
        for port, is_input, value in instance.ports:
            text = self._wires.text(value).text if is_input else self._wires.of(value).name
            pins.append(f".{escaped(port)}({text})")
        given = ", ".join(f".{key}({_parameter(v)})" for key, v in instance.parameters.items())
        opening = f"{escaped(instance.module)} {f'#({given}) ' if given else ''}{name} ("
        return [opening, *_indented(_listed(pins)), ");"]

    def _body(self, body: Sequence[Statement], becomes: str) -> list[str]:
        lines = []
        for statement in body:
            if isinstance(statement, Assign):
                value = self._wires.text(statement.value, beside=statement.target)
                lines.append(f"{self._target(statement)} {becomes} {value.text};")
            elif statement.subject:
                lines += self._case(statement, becomes)
            else:
                lines += self._if(statement, becomes)
        return lines

    def _target(self, assign: Assign) -> str:
        (_, low, high), wire = assign.target, self._wires.of(assign.target)
        if assign.address is None:
            return wire.select(low, high)
        lane = "" if assign.target == wire.holds else indices(low, high)
        return f"{wire.name}[{self._wires.text(assign.address).text}]{lane}"

    def _if(self, choice: Choice, becomes: str) -> list[str]:
        is_flat = all(_is_one_assignment(arm.body) for arm in choice.arms)
        lines: list[str] = []
        for condition, body, _ in choice.arms:
            test = f"if ({self._wires.text(condition).text}) " if condition else ""
            opening, inner = f"else {test}" if lines else test, self._body(body, becomes)
            if is_flat:
                lines.append(opening + inner[0])
            else:
                lines += [f"end {opening}begin" if lines else f"{opening}begin", *_indented(inner)]
        return lines if is_flat else [*lines, "end"]

    def _case(self, choice: Choice, becomes: str) -> list[str]:
        assert choice.subject
        subject, lines = choice.subject, []
        for _, body, labels in choice.arms:
            values = (Chunk(each, 0, subject.width) for each in labels)
            label = ", ".join(self._wires.text(each, subject).text for each in values) or "default"
            inner = self._body(body, becomes)
            if _is_one_assignment(body):
                lines.append(f"{label}: {inner[0]}")
            else:
                lines += [f"{label}: begin", *_indented(inner), "end"]
        is_full = sum(len(arm.labels) for arm in choice.arms) == 1 << subject.width
        if choice.arms[-1].labels and not is_full:
            lines.append("default: ;")
        return [f"case ({self._wires.text(subject).text})", *_indented(lines), "endcase"]

    def _sink(self) -> list[str]:
        """Lint takes a wire of this name for the bits that a design ignores on purpose."""
        unread: list[str] = []
        for cell, wire in self._wires.of_cell.items():
            if cell.kind != "memory":
                unread += wire.unread()
            elif wire.read != ones(cell.width):
                unread.append(f"{wire.name}[0]")
        if not unread:
            return []
        return [f"wire {self._wires.names.like('unused')} = &{{1'b0, {', '.join(unread)}}};"]


def _state_order(item: tuple[tuple[Cell, int], str]) -> tuple[tuple[str, ...], int]:
    (cell, value), _ = item
    return cell.names, value


def _declared(wire: Wire) -> list[str]:
    cell = wire.holds.source
    kind, depth = (cell.kind, cell.depth) if isinstance(cell, Cell) else ("", 0)
    words = f" [{depth - 1}:0]" if kind == "memory" else ""
    line = f"{'reg' if wire.is_variable else 'wire'} {wire.range}{wire.name}{words};"
    return _LOOP.format(line).splitlines() if kind == "loop" else [line]


def _parameter(value: object) -> str:
    if isinstance(value, Const):
        text = number(value.value & ones(len(value)), len(value)).text
        return text.replace("'", "'s") if value.shape().signed else text
    if isinstance(value, int) and value.bit_length() >= 32:
        return _parameter(Const(value))
    return json.dumps(int(value) if isinstance(value, bool) else value)


def _is_one_assignment(body: Sequence[Statement]) -> bool:
    return len(body) == 1 and isinstance(body[0], Assign)


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _listed(items: Sequence[str]) -> list[str]:
    return [*(f"{item}," for item in items[:-1]), *items[-1:]]


def _paragraph(lines: Sequence[str]) -> str:
    return "".join(f"{part}\n" for line in _indented(lines) for part in _wrapped(line))


def _wrapped(line: str) -> Iterator[str]:
    """Breaks after a comma or before an operator, within as few brackets as it can."""
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    while len(line) > _COLUMNS:
        depths = list(accumulate(_NESTING.get(letter, 0) for letter in line[:_COLUMNS]))
        breaks = [each.start() for each in _BREAK.finditer(line, len(indent) + 24, _COLUMNS)]
        if not breaks:
            break
        at = min(breaks, key=lambda at: (depths[at], line[at + 1] == "?", -at))
        yield line[:at]
        line = indent + line[at + 1 :]
    yield line
