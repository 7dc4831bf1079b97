"""A routing trace: for each layer, the experts that each token chose."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from relayfab_model.spec import wire
from relayfab_model.spec.errors import InputError

NO_EXPERT = -1
MAX_EXPERTS = wire.PAIR_EXPERT.largest + 1
MAX_TOP_K = wire.PAIRS.largest


@dataclass(frozen=True)
class Layer:
    number: int
    experts: NDArray[np.int64]
    """[tokens, k]; NO_EXPERT where a choice was dropped."""
    gates: NDArray[np.float32]
    """[tokens, k]"""
    ranks: NDArray[np.int64] | None = None
    """[tokens]: the node that each token starts on, if the trace says."""
    lines: NDArray[np.int64] | None = None
    """[tokens, k]: the line of the file that each choice is on, for messages."""

    def where(self, token: int, slot: int = 0) -> str:
        if self.lines is None:
            return f"layer {self.number}, token {token}"
        return f"line {self.lines[token, slot]}"


@dataclass(frozen=True)
class Trace:
    name: str
    layers: tuple[Layer, ...]
    experts: int | None
    """How many there are, if known."""


def equal_gates(experts: NDArray[np.int64]) -> NDArray[np.float32]:
    return np.full(experts.shape, 1 / experts.shape[1], np.float32)


@dataclass
class _Rows:
    experts: list[Sequence[int]] = field(default_factory=list)
    gates: list[Sequence[float]] = field(default_factory=list)
    ranks: list[int] = field(default_factory=list)
    lines: list[Sequence[int]] = field(default_factory=list)


class TraceBuilder:
    """Gathers a text file's rows. Its errors leave it to the reader to say which line."""

    def __init__(self) -> None:
        self._layers: dict[int, _Rows] = {}
        self._has: dict[str, bool] = {}

    def add(
        self,
        layer: int,
        experts: Sequence[int],
        *,
        gates: Sequence[float] | None = None,
        rank: int | None = None,
        lines: Sequence[int] | None = None,
    ) -> None:
        """`lines` has the line of each choice, or one for all."""
        for what, present in (("gate weights", gates is not None), ("a rank", rank is not None)):
            if self._has.setdefault(what, present) != present:
                raise InputError(f"some tokens have {what} and some do not")
        if len(experts) > MAX_TOP_K:
            raise InputError(f"a token chooses {len(experts)} experts; the limit is {MAX_TOP_K}")
        if gates is not None and len(gates) != len(experts):
            raise InputError(f"{len(experts)} experts have {len(gates)} gate weights")
        for number in (*experts, rank or 0):
            if abs(number) >= 1 << 62:
                raise InputError(f"{number} is out of range")
        rows = self._layers.setdefault(layer, _Rows())
        rows.experts.append(experts)
        rows.gates.append(gates or [1 / max(len(experts), 1)] * len(experts))
        if rank is not None:
            rows.ranks.append(rank)
        if lines is not None:
            rows.lines.append(lines)

    def finish(self, name: str, experts: int | None) -> Trace:
        layers = [_layer(number, rows) for number, rows in sorted(self._layers.items())]
        return Trace(name, tuple(layers), experts)


def _layer(number: int, rows: _Rows) -> Layer:
    lengths = np.array([len(row) for row in rows.experts])
    listed = np.arange(max(lengths.max(), 1)) < lengths[:, None]
    experts = np.full(listed.shape, NO_EXPERT, np.int64)
    experts[listed] = list(chain.from_iterable(rows.experts))
    gates = np.zeros(listed.shape, np.float32)
    with np.errstate(over="ignore"):  # refused later, with its line
        gates[listed] = list(chain.from_iterable(rows.gates))
    lines = None
    if rows.lines:
        width = listed.shape[1]
        lines = np.array([[*row, *[row[-1]] * (width - len(row))] for row in rows.lines])
    return Layer(number, experts, gates, np.array(rows.ranks) if rows.ranks else None, lines)
