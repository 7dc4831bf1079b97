"""Cells of text, as people, scripts and spreadsheets write them."""

import re
import unicodedata

_COMMENT = re.compile(r"#(?!N/A|[A-Z]+(?:/0)?[!?]).*")
_EXPONENT = re.compile(r"[-+]?[0-9](?:\.[0-9]+)?[eE]\+?0[0-9]")
# Three zeros after a point or a comma could be thousands.
_WHOLE = re.compile(r"([-+]?[0-9]{1,18})(?:[.,](?:0{0,2}|0{4,}))?")


def without_comment(line: str) -> str:
    """A spreadsheet's #N/A or #DIV/0! is a bad cell, not a comment."""
    return _COMMENT.sub("", line)


def plain_digits(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("−", "-")


def whole_number(cell: str) -> int | None:
    cell = plain_digits(cell)
    if _EXPONENT.fullmatch(cell) and float(cell).is_integer():
        return int(float(cell))
    match = _WHOLE.fullmatch(cell)
    return int(match[1]) if match else None
