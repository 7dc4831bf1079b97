"""The line's CRC and its scrambler, 64 bits at a time.

Compiled, a piece is a signed 64-bit integer; in plain Python it is unbounded. So every right shift
is masked, and nothing reads above bit 63.
"""

from typing import Any

import numpy as np

from relayfab_model.kernel.jit import hot, step
from relayfab_model.spec.link import CRC_BITS, FAR_TAP, MARKER, MARKER_BITS, NEAR_TAP

CRC_ONES = (1 << CRC_BITS) - 1
HISTORY_ONES = (1 << FAR_TAP) - 1
MARKER_ONES = (1 << MARKER_BITS) - 1
_CASTAGNOLI = 0x82F63B78


def _sliced_tables() -> Any:
    """Row n holds the remainder of each byte, when n zero bytes follow it."""
    rows, remainders = [], np.arange(256)
    for _ in range(8):
        for _ in range(8):
            remainders = remainders >> 1 ^ _CASTAGNOLI * (remainders & 1)
        rows.append(remainders)
    return np.array(rows, np.uint32)


_TABLES = _sliced_tables()


@hot
def _load(words: Any, at: int, count: int) -> int:
    piece = 0
    for word in range(count):
        piece |= int(words[np.uint64(at + word)]) << 16 * word  # unsigned, so the loads can merge
    return piece


@hot
def _store(words: Any, at: int, count: int, piece: int) -> None:
    for word in range(count):
        words[np.uint64(at + word)] = piece >> 16 * word & 0xFFFF


@hot
def _remainder(piece: int, later: int) -> int:
    """Of the lowest 16 bits of `piece`, when so many zero bytes follow them."""
    return int(np.int64(_TABLES[later + 1, piece & 0xFF] ^ _TABLES[later, piece >> 8 & 0xFF]))


@hot
def _following(history: int, piece: int, count: int) -> int:
    """The line's last FAR_TAP bits, once `piece` has joined them."""
    if count == 1:
        return history >> 16 | (piece & 0xFFFF) << FAR_TAP - 16
    return piece >> 64 - FAR_TAP & HISTORY_ONES


@hot
def _scramble_piece(
    flits: Any, to: int, start: int, count: int, history: int, forced: int, marker: int
) -> int:
    added = _load(flits, start, count) ^ history ^ history >> FAR_TAP - NEAR_TAP
    added = added & ~forced | marker & forced
    line = added ^ added << NEAR_TAP ^ added << FAR_TAP
    _store(flits, to, count, line)
    return _following(history, line, count)


@hot
def _descramble_piece(flits: Any, to: int, light: Any, at: int, count: int, history: int) -> int:
    line = _load(light, at, count)
    taps = history ^ history >> FAR_TAP - NEAR_TAP ^ line << NEAR_TAP ^ line << FAR_TAP
    _store(flits, to, count, line ^ taps)
    return _following(history, line, count)


@step
def running_crc(flits: Any, at: int, words: int, remainder: int) -> int:
    whole, remainder = words & ~3, int(remainder)
    for word in range(0, whole, 4):
        piece = _load(flits, at + word, 4)
        mixed = piece ^ remainder
        remainder = _remainder(piece >> 48, 0) ^ _remainder(piece >> 32, 2)
        remainder ^= _remainder(mixed >> 16, 4) ^ _remainder(mixed, 6)
    for word in range(whole, words):
        remainder = remainder >> 16 ^ _remainder(_load(flits, at + word, 1) ^ remainder, 0)
    return remainder


@step
def scramble(flits: Any, to: int, start: int, words: int, history: int, marked: int) -> int:
    """Returns the next history."""
    whole, forced, marker = words & ~3, MARKER_ONES * marked, MARKER
    history = int(history)
    for word in range(0, whole, 4):
        history = _scramble_piece(flits, to + word, start + word, 4, history, forced, marker)
        forced = 0
    for word in range(whole, words):
        history = _scramble_piece(flits, to + word, start + word, 1, history, forced, marker)
        forced, marker = forced >> 16, marker >> 16
    return history


@step
def descramble(flits: Any, to: int, light: Any, at: int, words: int, history: int) -> int:
    """Returns the next history."""
    whole, history = words & ~3, int(history)
    for word in range(0, whole, 4):
        history = _descramble_piece(flits, to + word, light, at + word, 4, history)
    for word in range(whole, words):
        history = _descramble_piece(flits, to + word, light, at + word, 1, history)
    return history
