"""A link adapter's parameters."""

import math
from typing import Any

from relayfab_model.errors import Key, warn
from relayfab_model.settings import Settings, like, power_of_two, setting
from relayfab_model.spec.parameters import RelayParameters, RelaySettings
from relayfab_model.spec.sizing import LinkSpeed, flit_bits_for

MAX_REPLAY_FLITS = 2048
_TURNAROUND_FRAMES, _TURNAROUND_CYCLES = 3, 45


class LinkParameters(Settings):
    """The link adapter"""

    flit_bits: int = like(RelaySettings, "flit_bits")
    hop_latency: int = like(RelaySettings, "hop_latency")
    cells: int = like(
        RelaySettings, "cells", default=64, shown=None, help="The most credits that can be waiting."
    )
    frame_flits: int = setting(16, "The flits in a frame on the line.", within=(4, 64))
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
        round_trip += _TURNAROUND_FRAMES * adapter.frame_flits + _TURNAROUND_CYCLES
        if round_trip > MAX_REPLAY_FLITS:
            warn(
                f"a round trip is {round_trip:,} flits, and ",
                Key("replay_flits"),
                f" is at most {MAX_REPLAY_FLITS:,}, so the link cannot reach its full rate",
            )
        needed = min(1 << (round_trip - 1).bit_length(), MAX_REPLAY_FLITS)
        return adapter.but(replay_flits=max(adapter.replay_flits, needed))
