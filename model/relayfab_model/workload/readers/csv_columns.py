"""Finds a table's header, and which column holds what."""

import csv
import re
from dataclasses import dataclass

from relayfab_model.cells import real_number
from relayfab_model.spec.errors import InputError
from relayfab_model.workload.readers import names
from relayfab_model.workload.readers.hints import Hints
from relayfab_model.workload.readers.names import plain

DELIMITERS = ",;\t| "
HEADER_WITHIN_LINES = 50
_NUMBER = re.compile(r"[0-9]{1,9}")


@dataclass(frozen=True)
class Columns:
    names: list[str]
    delimiter: str
    experts: list[int]
    gates: list[int]
    token: list[int]
    layer: int | None
    rank: int | None
    slot: int | None
    wide: bool
    """There are several columns of experts, and so a row for each token."""
    may_be_ids: bool = True


def split(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line.strip(" \n")], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def find_header(name: str, lines: list[str], hints: Hints) -> tuple[int, Columns]:
    """Also returns how many of `lines` come before the data."""
    readings = [
        (index, delimiter, split(line[: csv.field_size_limit()], delimiter))
        for index, line in enumerate(lines)
        for delimiter in DELIMITERS
        if delimiter != " " or re.fullmatch(r"[\w\" .+-]+\n?", line)
    ]
    # A title can look like a header, so the plainest names are sought first, then the widest row.
    for strict in (True, False):
        for index, delimiter, cells in readings if strict else sorted(readings, key=_widest):
            if columns := _named_columns(cells, delimiter, hints, strict):
                return index + 1, columns
    numeric = [each for each in readings if None not in map(real_number, each[2])]
    if numeric:
        index, delimiter, cells = min(numeric, key=lambda each: (each[0], -len(each[2])))
        numbers = [
            real_number(cell) or 0.0 for each in numeric if each[1] == delimiter for cell in each[2]
        ]
        counting = cells == [str(place) for place in range(len(cells))]
        rest = numbers[len(cells) * counting :]
        scores = 4 * sum(not each.is_integer() for each in rest) >= len(rest) / len(cells) > 0
        if hints.values or (
            scores and not any(each > 1 and each.is_integer() for each in rest[:: len(cells)])
        ):
            heading = counting and hints.values != "ids"
            headings = cells if heading else [f"column {place + 1}" for place in range(len(cells))]
            places = list(range(len(cells)))
            return index + heading, Columns(
                headings, delimiter, places, [], [], None, None, None, True
            )
    if hints.key:
        raise InputError(f"{name} has no column {hints.key!r}")
    raise InputError(
        f"{name} is not a trace: it is not JSON, and has no header row with the columns "
        "expert_0, expert_1, … (a row a token), experts (a list in a cell), or token and expert "
        "(a row a choice). --key names the column of experts; if every column is an expert id, "
        "pass --values ids"
    )


def _widest(reading: tuple[int, str, list[str]]) -> tuple[bool, int]:
    return reading[1] == " ", -sum(map(bool, reading[2]))


def _named_columns(cells: list[str], delimiter: str, hints: Hints, strict: bool) -> Columns | None:
    plains = [plain(name) for name in cells]

    def matching(pattern: str) -> list[int]:
        return [index for index, name in enumerate(plains) if re.fullmatch(pattern, name)]

    def numbered(pattern: str) -> list[int]:
        """As `expert_0`, or `top1_expert`."""
        found = [
            (int(digits[0]), index)
            for index, name in enumerate(plains)
            if len(digits := _NUMBER.findall(name)) == 1
            and re.fullmatch(pattern, _NUMBER.sub("", name))
        ]
        return [index for _, index in sorted(found)]

    token, may_be_ids = matching(names.TOKEN), True
    gates = numbered(names.GATE) or matching(names.GATE) or numbered("w")
    if hints.key:
        wanted = re.escape(plain(hints.key))
        single, several = matching(wanted), [] if matching(wanted) else numbered(wanted)
    elif strict:
        single, several = matching(names.EXPERT) if token else [], numbered(names.EXPERT)
    else:
        single, several = matching(names.CHOICES), numbered(names.CHOICES) or numbered("e|topk?")
        if not single and not several:
            several = numbered("") if _counts_up(cells, numbered("")) else []
        if not single and not several:
            several, gates, may_be_ids = numbered(names.MATRIX) or numbered(names.GATE), [], False
        if delimiter == " " and (len(cells) > 2 * len(single + several + gates + token) + 1):
            return None
    if not several and len(single) != 1:
        return None
    layer, rank, slot = (
        next(iter(matching(pattern)), None) for pattern in (names.LAYER, names.RANK, names.SLOT)
    )
    experts = several or single
    gates = [index for index in gates if index not in experts]
    return Columns(
        cells, delimiter, experts, gates, token, layer, rank, slot, bool(several), may_be_ids
    )


def _counts_up(cells: list[str], places: list[int]) -> bool:
    """As pandas heads a matrix: 0, 1, 2, … after an index, which tells them from a row of ids."""
    counting = [cells[place] for place in places] == [str(count) for count in range(len(places))]
    return counting and len(places) > 1 and places[0] > 0
