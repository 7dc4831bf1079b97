"""Traces as tables: a row for each choice (long), or a row for each token (wide)."""

import csv
import re
from dataclasses import dataclass, field

from relayfab_model.cells import plain_digits, whole_number, without_comment
from relayfab_model.spec.errors import InputError
from relayfab_model.workload.names import (
    EXPERT,
    GATE,
    LAYER,
    RANK,
    SLOT,
    TOKEN,
    plain,
    warn_of_unused,
)
from relayfab_model.workload.trace import NO_EXPERT, Trace, TraceBuilder

_DELIMITERS = ",;\t| "
_HEADER_WITHIN_LINES = 50


@dataclass(frozen=True)
class _Columns:
    names: list[str]
    experts: list[int]
    gates: list[int]
    token: list[int]
    layer: int | None
    rank: int | None
    slot: int | None
    wide: bool


@dataclass
class _Token:
    layer: int
    rank: int | None
    choices: dict[int, tuple[int, float | None, int]] = field(default_factory=dict)
    """By slot: the expert, its gate weight and its line."""


def read_csv_trace(name: str, text: str) -> Trace:
    lines = text.split("\n")
    comments = "\n".join(line for line in lines if line.lstrip('" ').startswith("#"))
    stated = re.search(r"\b(?:n_experts?|num_experts)\s*[=:]\s*(\d{1,18})", comments)
    body = [
        (number, line)
        for number, line in enumerate(lines, 1)
        if without_comment(line).strip(_DELIMITERS + '"')
    ]
    start, delimiter, columns = _find_header(name, body)

    used = {*columns.experts, *columns.gates, columns.layer, columns.rank}
    warn_of_unused(name, (each for index, each in enumerate(columns.names) if index not in used))

    tokens: dict[object, _Token] = {}
    for number, line in body[start + 1 :]:
        try:
            cells = _cells(line, delimiter)
            if cells != columns.names:  # joined files repeat their header
                _add_row(tokens, columns, cells, number)
        except (InputError, csv.Error) as error:
            raise InputError(f"{name}, line {number}: {error}") from None

    builder = TraceBuilder()
    for token in tokens.values():
        experts, gates, numbers = zip(
            *(token.choices[s] for s in sorted(token.choices)), strict=True
        )
        try:
            weights = gates if columns.gates else None
            builder.add(token.layer, experts, gates=weights, rank=token.rank, lines=numbers)
        except InputError as error:
            raise InputError(f"{name}, line {numbers[0]}: {error}") from None
    return builder.finish(name, int(stated[1]) if stated else None)


def _cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _find_header(name: str, body: list[tuple[int, str]]) -> tuple[int, str, _Columns]:
    for index, (_, line) in enumerate(body[:_HEADER_WITHIN_LINES]):
        for delimiter in _DELIMITERS:
            if delimiter == " " and not re.fullmatch(r"[\w\" ]+", line):
                continue
            columns = _columns(_cells(line[: csv.field_size_limit()], delimiter))
            if columns:
                return index, delimiter, columns
    raise InputError(
        f"{name} is not a trace: it is not JSON, and has no header row with the columns "
        "expert_0, expert_1, … (a row a token) or token and expert (a row a choice)"
    )


def _columns(names: list[str]) -> _Columns | None:
    plains = [plain(name) for name in names]

    def matching(pattern: str) -> list[int]:
        return [index for index, name in enumerate(plains) if re.fullmatch(pattern, name)]

    def numbered(pattern: str) -> list[int]:
        found = matching(pattern + r"[0-9]{1,9}")
        return sorted(found, key=lambda index: int(re.sub(r"\D", "", plains[index])))

    def single(pattern: str) -> int | None:
        return next(iter(matching(pattern)), None)

    wide = bool(numbered(EXPERT))
    experts, gates = (numbered(kind) or matching(kind) for kind in (EXPERT, GATE))
    if not wide and not (len(experts) == 1 and matching(TOKEN)):
        return None
    slot = single(SLOT)
    return _Columns(names, experts, gates, matching(TOKEN), single(LAYER), single(RANK), slot, wide)


def _add_row(tokens: dict[object, _Token], columns: _Columns, cells: list[str], line: int) -> None:
    width = max(index for index, name in enumerate(columns.names) if name) + 1
    if len(cells) < width or any(cells[len(columns.names) :]):
        raise InputError(f"{len(cells)} cells, but the header has {len(columns.names)}")
    if columns.gates and len(columns.gates) != len(columns.experts):
        raise InputError(f"{len(columns.experts)} experts have {len(columns.gates)} gate weights")

    def whole(index: int) -> int:
        number = whole_number(cells[index])
        if number is None:
            raise InputError(f"{columns.names[index]} must be a whole number, not {cells[index]!r}")
        return number

    layer = 0 if columns.layer is None else whole(columns.layer)
    rank = None if columns.rank is None else whole(columns.rank)
    key = line if columns.wide else (layer, rank, *(cells[index] for index in columns.token))
    if not columns.wide and not all(cells[index] for index in columns.token):
        raise InputError("a cell that says which token this is, is empty")
    if columns.slot is None and key in tokens and key != next(reversed(tokens)):
        raise InputError(
            f"this token also has a row on line {tokens[key].choices[0][2]}, with others between; "
            "if they are one token add a `slot` column, and if not, one such as `position`"
        )
    choices = tokens.setdefault(key, _Token(layer, rank)).choices
    for position, index in enumerate(columns.experts):
        slot = len(choices) if columns.wide or columns.slot is None else whole(columns.slot)
        if slot in choices:
            raise InputError(
                f"this token's slot {slot} was already given on line {choices[slot][2]}"
            )
        expert = NO_EXPERT if columns.wide and not cells[index] else whole(index)
        gate = _gate(cells[columns.gates[position]], expert) if columns.gates else None
        choices[slot] = (expert, gate, line)


def _gate(cell: str, expert: int) -> float:
    try:
        return 0.0 if expert == NO_EXPERT else float(plain_digits(cell).replace(",", "."))
    except ValueError:
        raise InputError(f"a gate weight must be a number, not {cell!r}") from None
