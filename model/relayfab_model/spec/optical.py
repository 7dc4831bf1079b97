"""What an optical controller's twins agree on: its states, its hello, and its table."""

from enum import IntEnum
from typing import NamedTuple

from relayfab_model.settings import Settings, like, setting
from relayfab_model.spec.parameters import RelaySettings
from relayfab_model.spec.wire import EPOCH, SOURCE, Field

PORT_BITS = 5
POSITION_BITS = SOURCE.bits
SWITCH_BITS = 20
NO_SWITCH = (1 << SWITCH_BITS) - 1

HELLO_EPOCH = EPOCH
HELLO_RUNNING = Field(4, 1)
HELLO_PORT = Field(5, PORT_BITS)
HELLO_POSITION = Field(10, POSITION_BITS)
HELLO_BITS = 22

STATE_BITS = 4
FAULT_BITS = 3

MAX_LEVELS = 11


class State(IntEnum):
    """A change goes through these in order from DRAIN, and ends in RUN."""

    OFF = 0
    RUN = 1
    DRAIN = 2
    DARK = 3
    SWITCH = 4
    SETTLE = 5
    LISTEN = 6
    CONFIRM = 7
    LOAD = 8


class FaultKind(IntEnum):
    NONE = 0
    LOST = 1
    """The link was up, and its light went out."""
    SILENT = 2
    """No hello came in the new epoch."""
    STUCK = 3
    """The neighbour is the one that a switch in its other state leads to."""
    MISCABLED = 4
    """The neighbour is one that no single switch accounts for."""


class TableEntry(NamedTuple):
    """Step 0 of a port is its neighbour; each later step, whom one stuck switch would give."""

    logical: int
    position: int
    port: int
    switch: int
    more: int


ENTRY_WORDS = {
    "logical": Field(0, PORT_BITS),
    "port": Field(8, PORT_BITS),
    "position": Field(16, POSITION_BITS),
    "more": Field(28, 1),
    "switch": Field(32, SWITCH_BITS),
}
"""An entry as a node takes it, in two words. The second completes the write."""


def address_bits(count: int) -> int:
    return max(1, (count - 1).bit_length())


class OcsParameters(Settings):
    """The optical controller"""

    degree: int = like(RelaySettings, "degree")
    flit_bits: int = like(RelaySettings, "flit_bits")
    levels: int = setting(
        6,
        "How many times a group can be halved.",
        shown="the topology's, or 6",
        within=(1, MAX_LEVELS),
    )
    timer_bits: int = setting(32, "The width of its time-outs.", within=(8, 48))

    @property
    def level_bits(self) -> int:
        """Also those of a step, since a path has a switch for each level at most."""
        return address_bits(self.levels + 1)

    @property
    def port_bits(self) -> int:
        return address_bits(self.degree)

    @property
    def table_bits(self) -> int:
        return 2 * self.level_bits + self.port_bits

    def address(self, level: int, port: int, step: int) -> int:
        return (level << self.port_bits | port) << self.level_bits | step
