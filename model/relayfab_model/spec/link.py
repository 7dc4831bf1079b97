"""What a link adapter's twins agree on. docs/reference/link-adapter.md has the line's format."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from relayfab_model.errors import Key, warn
from relayfab_model.settings import Settings, like, power_of_two, setting
from relayfab_model.spec import optical, wire
from relayfab_model.spec.parameters import RelayParameters, RelaySettings
from relayfab_model.spec.sizing import LinkSpeed, flit_bits_for

LINE_VERSION = 2
MARKER_BITS = 24
MARKER = 0xB4ED00 | LINE_VERSION
"""Starts each trailer. It is not scrambled, so no steady payload or status can imitate it."""
CRC_BITS = 32
NEAR_TAP, FAR_TAP = 39, 58
"""The scrambler's, as in 64b/66b."""

MIN_FRAME_FLITS, MAX_FRAME_FLITS = 4, 64
MAX_REPLAY_FLITS = 2048
NUMBER_BITS = MAX_REPLAY_FLITS.bit_length()

TAG_BITS = 1 + wire.CHANNEL_BITS
TAG_EMPTY, TAG_CREDIT = 0, 1
"""Any other tag is a flit's `last` and `channel`."""

PIGGYBACK_BITS = 1 + wire.CELL.bits
PIGGYBACK_SPACING = 8
"""A flit whose number is a multiple of this can take a credit along, in the trailer."""
PATIENT_CREDITS = 2
"""So many credits wait for such a flit. Any more make the relay leave a slot free."""

QUEUE_BITS = 4
PAUSE_BITS = 10
MISSES_TO_UNLOCK = 8
DARK_BITS = 32
"""A word is dark if so many of its lowest bits are zero."""


class Phase(IntEnum):
    """How far an end has come in opening the link."""

    CLOSED = 0
    CALLING = 1
    ANSWERING = 2
    OPEN = 3


PHASE_BITS = 2
IDENTITY_FIELDS = {"node": wire.SOURCE.bits, "port": optical.PORT_BITS, "epoch": wire.EPOCH.bits}
STATUS_FIELDS = {
    "number": NUMBER_BITS,
    "round": 1,
    "expected": NUMBER_BITS,
    "asked": 1,
    "phase": PHASE_BITS,
}
"""`number` and `round` are of this direction; `expected` and `asked` answer the other."""
TAGS_OFFSET = MARKER_BITS + sum(STATUS_FIELDS.values()) + sum(IDENTITY_FIELDS.values())

_USUAL_PACKET_FLITS = 57
_SLIP_CYCLES = 32
_LOADED_CYCLES, _LOCK_CYCLES, _TURNAROUND_CYCLES = 27, 5, 64


@dataclass(frozen=True, kw_only=True)
class FrameShape:
    """A frame is `slots` words of data, and then a trailer whose top bits are the CRC."""

    word_bits: int
    slots: int

    @property
    def _needed_bits(self) -> int:
        return TAGS_OFFSET + self.slots * TAG_BITS + CRC_BITS

    @property
    def trailer_words(self) -> int:
        return wire.flits_for(self._needed_bits, self.word_bits)

    @property
    def words(self) -> int:
        return self.slots + self.trailer_words

    @property
    def piggybacks(self) -> int:
        """The trailer's places for credits: a power of two, or none if they would lengthen it."""
        places = 1 << ((self.slots - 1) // PIGGYBACK_SPACING).bit_length()
        return places if places * PIGGYBACK_BITS <= -self._needed_bits % self.word_bits else 0

    @property
    def slip_bits(self) -> int:
        """A receiver slips after 2^this words with no marker, which lets the last slip settle."""
        return (self.words + _SLIP_CYCLES).bit_length()


def frame_flits_for(flit_bits: int) -> int:
    """The shortest of the frames that leave most of the line to flits, with credits counted."""

    def share(slots: int) -> float:
        shape = FrameShape(word_bits=flit_bits, slots=slots)
        return slots / shape.words * (1 if shape.piggybacks else 1 - 1 / _USUAL_PACKET_FLITS)

    return max(range(MIN_FRAME_FLITS, MAX_FRAME_FLITS + 1), key=share)


class LinkParameters(Settings):
    """The link adapter"""

    flit_bits: int = like(RelaySettings, "flit_bits")
    hop_latency: int = like(RelaySettings, "hop_latency")
    cells: int = like(
        RelaySettings, "cells", default=64, shown=None, help="The most credits that can be waiting."
    )
    frame_flits: int = setting(
        lambda it: frame_flits_for(it.flit_bits),
        "The flits in a frame on the line.",
        shown="follows the flit: 63 at 128 bits, and 64 from 512",
        within=(MIN_FRAME_FLITS, MAX_FRAME_FLITS),
    )
    replay_flits: int = setting(
        512,
        "The flits that an adapter keeps to resend: a power of two.",
        shown="a round trip, from 512",
        within=(32, MAX_REPLAY_FLITS),
        check=power_of_two,
    )

    @classmethod
    def for_links(cls, link: LinkSpeed, /, **chosen: Any) -> "LinkParameters":
        """What is not `chosen` suits the relay that these links get."""
        chosen.setdefault("flit_bits", flit_bits_for(link))
        if "cells" not in chosen:
            relay = RelayParameters.for_links(link, flit_bits=chosen["flit_bits"])
            chosen["cells"] = max(cls.cells, relay.dispatch_cells)
        adapter = cls(**chosen)
        if "replay_flits" in chosen:
            return adapter
        round_trip = math.ceil(2 * link.bits_in_flight / adapter.flit_bits)
        round_trip += adapter.turnaround_cycles
        if round_trip > MAX_REPLAY_FLITS:
            warn(
                f"a round trip is {round_trip:,} flits, and ",
                Key("replay_flits"),
                f" is at most {MAX_REPLAY_FLITS:,}, so the link cannot reach its full rate",
            )
        needed = min(1 << (round_trip - 1).bit_length(), MAX_REPLAY_FLITS)
        return adapter.but(replay_flits=max(adapter.replay_flits, needed))

    @property
    def frame(self) -> FrameShape:
        return FrameShape(word_bits=self.flit_bits, slots=self.frame_flits)

    @property
    def payload_share(self) -> float:
        return self.frame_flits / self.frame.words

    @property
    def coming_flits(self) -> int:
        """What the relay may still send once `link_ready` has reason to fall."""
        return self.hop_latency + 2

    @property
    def latency_cycles(self) -> int:
        """The most from `relay_tx` to the far `relay_rx` at full load, without the line."""
        return self.frame.words + self.frame.trailer_words + 2 * self.hop_latency + _LOADED_CYCLES

    @property
    def turnaround_cycles(self) -> int:
        """How long a flit is kept at full load, without the line."""
        return 2 * (self.frame.words + self.hop_latency) + _TURNAROUND_CYCLES

    @property
    def lock_cycles(self) -> int:
        """The most from light returning until `heard` pulses, with aligned words.

        That is a frame to find a marker, a frame to check, and a frame to give up its last slot.
        """
        return 3 * self.frame.words + _LOCK_CYCLES
