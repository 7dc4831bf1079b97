"""The text of an operator, and which bits of its operands a range of its result takes.

An operator's operands have the width of its result, so Verilog widens nothing by its own rules.
"""

from collections.abc import Sequence
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple

from relayfab_synth.writer.circuit import Bits, Cell, cut

_BIT_BY_BIT = {"&", "|", "^", "~", "?", "cat"}
_FROM_THE_BOTTOM = {"+", "-", "*", "signed*", "<<"}
_CHAINED = {"&", "|", "^", "+"}
_COMPARISONS = {"==", "!=", "<", "<=", ">", ">="}
_LARGEST_DECIMAL = 4096
_WORDS = {"&": "and", "|": "or", "^": "xor", "~": "not", "?": "mux", "cat": "bits", "+": "sum"}
_WORDS |= {"-": "difference", "*": "product", "/": "quotient", "%": "remainder", "==": "equal"}
_WORDS |= {"!=": "unequal", "<": "below", "<=": "at_most", ">": "above", ">=": "at_least"}
_WORDS |= {"reduce&": "all", "reduce|": "any", "reduce^": "parity", "process": "choice"}
_WORDS |= dict.fromkeys(("<<", ">>", ">>>"), "shifted")


class Form(Enum):
    NAME = auto()
    CLOSED = auto()
    """It needs no parentheses."""
    INVERTED = auto()
    OPEN = auto()


class Text(NamedTuple):
    text: str
    form: Form = Form.CLOSED
    kind: str = ""

    @property
    def closed(self) -> str:
        return f"({self.text})" if self.form is Form.OPEN else self.text


def word_for(cell: Cell) -> str:
    kind = cell.kind.removeprefix("signed")
    return _WORDS.get(kind, kind)


def span(cell: Cell, low: int, high: int) -> tuple[int, int]:
    """The least range that has this one, and that the operator can give alone."""
    if cell.kind in _BIT_BY_BIT:
        return low, high
    return 0, high if cell.kind in _FROM_THE_BOTTOM else cell.width


def operands_for(cell: Cell, low: int, high: int) -> Bits:
    """The range must be a `span`."""
    operands = cell.operands
    if high - low == cell.width:
        return operands
    if cell.kind == "cat":
        return cut(operands, low, high)
    kept = {"?": 0, "<<": 1}.get(cell.kind)
    return tuple(each if at == kept else each.part(low, high) for at, each in enumerate(operands))


def number(value: int, width: int) -> Text:
    if width == 1:
        return Text(f"1'b{value}")
    is_decimal = value < 10 or (value <= _LARGEST_DECIMAL and value + 1 < 1 << width)
    return Text(f"{width}'d{value}" if is_decimal else f"{width}'h{value:x}")


def applied(kind: str, width: int, operands: Sequence[Text]) -> Text:
    if kind == "cat":
        return _concatenation(operands)
    a, b = operands[0], operands[-1]
    if kind == "~" or kind.startswith("reduce"):
        inner = f"({a.text})" if a.form is Form.INVERTED else a.closed
        return Text(kind[-1] + inner, Form.INVERTED if kind == "~" else Form.OPEN)
    if kind == "?":
        select = a.text if a.kind in _COMPARISONS else a.closed
        otherwise = b.text if b.kind == kind else b.closed
        return Text(f"{select} ? {operands[1].closed} : {otherwise}", Form.OPEN, kind)
    if kind in ("word", "part"):
        size = f" +: {width}" if kind == "part" and width > 1 else ""
        return Text(f"{a.text}[{b.text}{size}]")
    if kind.startswith("signed"):
        kind = kind.removeprefix("signed")
        right = b.closed if kind == ">>>" else f"$signed({b.text})"
        text = f"$signed({a.text}) {kind} {right}"
        # Beside an unsigned operand, the operator itself would turn unsigned.
        return Text(text, Form.OPEN, kind) if kind in _COMPARISONS else Text(f"$unsigned({text})")
    # Only on the left, so that a balanced tree stays one.
    left = a.text if a.kind == kind and kind in _CHAINED else a.closed
    return Text(f"{left} {kind} {b.closed}", Form.OPEN, kind)


def _concatenation(operands: Sequence[Text]) -> Text:
    parts = []
    for each, same in groupby(reversed(operands)):
        count = len(list(same))
        parts.append(each if count == 1 else Text(f"{{{count}{{{each.text}}}}}"))
    return parts[0] if len(parts) == 1 else Text(f"{{{', '.join(each.text for each in parts)}}}")
