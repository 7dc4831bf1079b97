"""Lines that begin with two nodes, as cells: parted by spaces, commas, semicolons or tabs."""

import re

from relayfab_model.cells import whole_number, without_comment

Row = tuple[int, list[str]]

_HEADINGS = [{"source", "target"}, {"u", "v"}, {"from", "to"}, {"src", "dst"}, {"node1", "node2"}]
_HEADING_WITHIN_ROWS = 10
_QUANTITY = r"[0-9]+(?:\.[0-9]+)? ?(?:[pnuµm]s|[kMGT](?:bps|bit/s|[bB]/s))"
_WHOLE_CELL = rf'"[^"#][^"]*"|\([-0-9, ]+\)|\{{.*\}}|{_QUANTITY}'
"""Quoted text, a tuple, NetworkX's attributes, or a number with its unit."""
_BETWEEN_SPACES = re.compile(rf"(?:{_WHOLE_CELL})(?![^\s,;])|[^\s,;]+")
_BETWEEN_SIGNS = {
    sign: re.compile(rf" *((?:{_WHOLE_CELL})(?= *(?:{sign}|$))|[^{sign}]*) *(?:{sign}|$)")
    for sign in ";\t,"
}
_NO_NAME = re.compile(rf"^$|^[0-9]+\s|(?:^|\s){_QUANTITY}|[{{]|[\")]\s|^[0-9]+,")


def rows_of(text: str) -> list[Row]:
    """Each line that has any cells, with its number."""
    rows = ((number, _cells(line)) for number, line in enumerate(text.split("\n"), 1))
    return [(number, cells) for number, cells in rows if cells]


def _cells(line: str) -> list[str]:
    """Between commas, semicolons or tabs, a name may have spaces and a cell may be blank."""
    line = line if re.search(r"['\"][^'\"]*\w#|: ['\"]#", line) else without_comment(line)
    sign = next(
        (sign for sign in _BETWEEN_SIGNS if sign in re.sub(_WHOLE_CELL, "", line.strip())), ","
    )
    cells = [cell.strip() for cell in _BETWEEN_SIGNS[sign].findall(line.strip())]
    several = any(len(re.findall(_QUANTITY, cell)) > 1 for cell in cells)
    if len(cells) < 3 or several or any(map(_NO_NAME.search, cells[:2])):
        cells = _BETWEEN_SPACES.findall(line)
    cells = [cell.strip("\"'") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def below_heading(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """`source,target`, or any words above numbers, head the table, unless they name nodes.

    Under such names the two nodes may be in any columns; they are moved to the front.
    """
    for index, (_, heading) in enumerate(rows[:_HEADING_WITHIN_ROWS]):
        words = [cell.lower() for cell in heading]
        for ends in (each for each in _HEADINGS if each <= set(words) and each != set(words[:2])):
            order = sorted(range(len(words)), key=lambda place: words[place] not in ends)
            return below_heading(
                [(number, _reordered(cells, order)) for number, cells in rows[index:]]
            )
    top = [cells[:2] for _, cells in rows[: _HEADING_WITHIN_ROWS + 1]]
    numeric = [[whole_number(cell) is not None for cell in cells] for cells in top]
    for index, words in enumerate(top[:_HEADING_WITHIN_ROWS]):
        above_numbers = numeric[index : index + 2] == [[False, False], [True, True]]
        if above_numbers or {word.lower() for word in words} in _HEADINGS:
            below = rows[index + 1 :]
            if not any(cell in words for _, cells in below for cell in cells[:2]):
                return rows[index][1], below
    return [], rows


def _reordered(cells: list[str], order: list[int]) -> list[str]:
    return [cells[place] if place < len(cells) else "" for place in order] + cells[len(order) :]
