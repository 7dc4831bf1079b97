"""Functional coverage of sums, worked out from their operands alone."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relayfab_sim.verification.waves import Bins, Waves, tally

Operands = Sequence[Sequence[int]]
"""The flits of each operand of one sum, in the order of addition."""


def _of_an_addition(a: NDArray[Any], b: NDArray[Any]) -> dict[str, NDArray[Any]]:
    total, tiny = a + b, np.finfo(np.float32).tiny
    finite, exact = np.isfinite(a) & np.isfinite(b), a.astype(np.float64) + b
    gained = (abs(total) - abs(exact)) / np.spacing(abs(total))
    zeros = (a == 0) & (b == 0)
    return {
        "adder tie, down": gained == -0.5,
        "adder tie, up": gained == 0.5,
        "adder sticky bit": (gained > 0.375) & (gained < 0.5),
        "cancellation": (total != 0) & (abs(total) < abs(a) / 128),
        "exact zero": (total == 0) & ~zeros,
        "zeros of one sign": zeros & np.signbit(a) & np.signbit(b),
        "zeros of both signs": zeros & (np.signbit(a) != np.signbit(b)),
        "subnormal operand": (b != 0) & (abs(b) < tiny),
        "subnormal sum": (total != 0) & (abs(total) < tiny) & (abs(a) >= tiny),
        "overflow": finite & np.isinf(total),
        "infinity": ~finite & np.isinf(total),
        "infinity minus infinity": np.isinf(a) & (a == -b),
        "NaN": np.isnan(a) | np.isnan(b),
    }


def _of_rounding(total: NDArray[Any]) -> dict[str, NDArray[Any]]:
    bits = np.where(np.isfinite(total), total.view(np.uint32), 0)
    return {
        "rounder tie, down": bits & 0x1_FFFF == 0x0_8000,
        "rounder tie, up": bits & 0x1_FFFF == 0x1_8000,
        "rounder sticky bit": (bits & 0x1_8000 == 0x0_8000) & (bits & 0x7FFF != 0),
        "rounder carry": bits & 0x7F_8000 == 0x7F_8000,
        "rounder overflow": bits & 0x7FFF_8000 == 0x7F7F_8000,
    }


def _corners(values: NDArray[np.float32], bits: int) -> Iterator[tuple[str, NDArray[Any]]]:
    total = values[0]
    for operand in values[1:]:
        yield from _of_an_addition(total, operand).items()
        total = total + operand
    if bits == 16:
        yield from _of_rounding(total).items()


@np.errstate(all="ignore")
def sum_bins(sums: Iterable[Operands], flit_bits: int, bits: int) -> Bins:
    """Each corner at each position of a flit. `bits` is the width of a value."""
    positions = flit_bits // bits
    counts = {name: np.zeros(positions, int) for name, _ in _corners(np.zeros((2, 1), "f4"), bits)}
    for operands in sums:
        raw = b"".join(
            flit.to_bytes(flit_bits // 8, "little") for each in operands for flit in each
        )
        patterns = np.frombuffer(raw, f"<u{bits // 8}").astype(np.uint32) << 32 - bits
        values = patterns.view(np.float32).reshape(len(operands), -1, positions)
        for name, hits in _corners(values, bits) if len(operands) > 1 else ():
            counts[name] += hits.sum(axis=0)
    return {
        "arithmetic": {
            f"{name}, position {at}": count
            for name, row in counts.items()
            for at, count in enumerate(row.tolist())
        }
    }


def reducer_bins(waves: Waves, parameters: Mapping[str, Any]) -> Bins:
    sums: list[list[list[int]]] = [[]]
    final = waves["operand_final"]
    for operand in waves.packets("operand"):
        sums[-1].append(operand.flits)
        sums += [[]] * int(final[operand.end])
    sums.pop()
    bits, most = parameters["flit_bits"], 8 * parameters["chunk_bytes"] // parameters["flit_bits"]
    return {
        "operands": tally(range(1, 5), map(len, sums)),
        "flits": tally(sorted({1, most}), (len(each[0]) for each in sums)),
        **sum_bins(sums, bits, parameters["partial_bits"]),
    }
