"""Names a signal after its Python variable where Amaranth could not, as in `a, b = Signal(), …`."""

import ast
import linecache
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import TypeGuard

from amaranth import Signal

_NAMELESS = ("$signal", "$like")


def name_after_variables(signals: Iterable[Signal]) -> None:
    by_line: dict[tuple[str, int], dict[int, Signal]] = defaultdict(dict)
    for signal in signals:
        by_line[signal.src_loc][signal.duid] = signal
    for (file, line), made in by_line.items():
        if not any(signal.name in _NAMELESS for signal in made.values()):
            continue
        names = _variables(file).get(line)
        if not names or len(made) % len(names):  # then which is which is not known
            continue
        for at, (_, signal) in enumerate(sorted(made.items())):
            turn, place = divmod(at, len(names))
            if signal.name in _NAMELESS:
                signal.name = names[place] + (f"_{turn}" if len(made) > len(names) else "")


@cache
def _variables(file: str) -> dict[int, list[str]]:
    """By line, the variables that take the signals made there, in their order."""
    names: dict[int, list[str]] = defaultdict(list)
    for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
        if not isinstance(node, ast.Assign):
            continue
        target, value = node.targets[0], node.value
        targets = target.elts if isinstance(target, ast.Tuple) else [target]
        is_paired = isinstance(value, ast.Tuple) and len(value.elts) == len(targets)
        for at, each in enumerate(targets):
            own = value.elts[at] if isinstance(value, ast.Tuple) and is_paired else value
            for line in {call.lineno for call in ast.walk(own) if _makes_a_signal(call)}:
                names[line].append(ast.unparse(each).partition("[")[0].split(".")[-1].strip("*_"))
    return names


def _makes_a_signal(node: ast.AST) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and ast.unparse(node.func) in ("Signal", "Signal.like")
