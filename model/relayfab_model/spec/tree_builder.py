"""What a tree builder and its software agree on: its parameters, its tables, and its faults."""

from enum import IntEnum, IntFlag

from relayfab_model.errors import InputError, Key
from relayfab_model.settings import Settings, like, setting
from relayfab_model.spec import prices, wire
from relayfab_model.spec.parameters import RelaySettings
from relayfab_model.spec.wire import Field

EMPTY_SLOT = wire.PAIR_EXPERT.largest
"""In place of an expert's id, or a replica's."""

INDEX_BITS = 16
ADDRESS_BITS = INDEX_BITS + 4
DATA_BITS = 32
GUESS_BITS = prices.MAX_GUESS.bit_length()
GUESSES_A_WORD = DATA_BITS // GUESS_BITS
GUESS_WORD_BITS = 6
_MAX_EXPERTS = 1 << 13


class Table(IntEnum):
    """Each is a column of words. Nodes go by their positions in the group."""

    SETTING = 0
    OUTWARD = 1
    """By `link_index` of the link's tail and its bank."""
    INWARD = 2
    """By `link_index` of its head and the same bank."""
    TERMS = 3
    """By `link_index` of its tail and its port."""
    GUESS = 4
    """By `guess_index`."""
    DEPTH_CAP = 5
    EXPERT = 6
    HOLDER = 7
    HOME = 8
    """A node's DMA keeps this one: by replica, its node and its number among that node's."""
    OPTICAL = 9
    """A node's optical controller keeps this one: two words for each entry of its table."""


class Setting(IntEnum):
    NODES = 0
    POSITION = 1
    EXPERTS = 2
    SALT = 3
    # The packer's, for the relay.
    LOAD_PARENT = 4
    LOAD_CHILDREN = 5


LINK_END = Field(0, 8)
"""The node at its other end."""
LINK_PORT = Field(8, prices.PORT_BITS)
"""At its tail."""
LINK_UP = Field(13, 1)
LINK_USE_SHIFT = Field(16, prices.MAX_USE_SHIFT.bit_length())
TERMS_START = Field(0, prices.MAX_LEVEL.bit_length())
TERMS_STRIDE = Field(16, 16)
"""0 where a port has no link."""
EXPERT_HOLDERS = Field(0, LINK_END.bits + 1)
EXPERT_FIRST = Field(16, 16)
"""Its first row of `Table.HOLDER`."""
HOLDER_NODE = Field(0, LINK_END.bits)
HOLDER_REPLICA = Field(16, wire.PAIR_EXPERT.bits)
HOME_NODE, HOME_EXPERT = Field(0, LINK_END.bits), Field(8, 8)

BATCH_FIELDS = {
    "tokens": Field(0, 24),
    "rounds": Field(24, 12),
    "use_step": Field(36, 12),
    "price_step": Field(48, 8),
    "depth_slack": Field(56, 8),
}
"""A batch's descriptor."""


class Beat(IntEnum):
    """What a beat of the packer's token stream is."""

    DISPATCH = 0
    COLLECT = 1
    BATCH = 2


BEAT_BITS = 2


def address(table: Table, index: int) -> int:
    return table << INDEX_BITS | index


def link_index(node: int, column: int) -> int:
    return node << prices.PORT_BITS | column


def guess_index(goal: int, word: int) -> int:
    """A word has the guesses from `GUESSES_A_WORD` nodes, the lowest first."""
    return goal << GUESS_WORD_BITS | word


def descriptor(tokens: int, rounds: int) -> dict[str, int]:
    """For a node that has so many tokens."""
    return {
        "tokens": tokens,
        "rounds": rounds,
        "use_step": prices.use_step(tokens, rounds),
        "price_step": prices.price_step(rounds),
        "depth_slack": prices.depth_slack(tokens, rounds),
    }


class Fault(IntFlag):
    UNKNOWN_EXPERT = 1
    """The slot counts as empty."""
    LARGE_TREE = 2
    """The token gets no tree."""
    NO_PATH = 4
    """The tables do not join the source to an expert. The token gets no tree."""
    BAD_BATCH = 8
    """A descriptor was out of range, or a packer's beat out of turn. It is ignored."""


FAULT_BITS = len(Fault)


FPGA_STAGES = 5
"""One more than the most cuts on any path of a step."""


def _a_staging(stages: int) -> None:
    if stages not in (1, FPGA_STAGES):
        raise InputError(f"{stages} is neither 1 nor {FPGA_STAGES}")


class BuilderSettings(Settings):
    """The tree builder

    The most that its tables and batches can hold.
    """

    nodes: int = setting(
        64,
        "The nodes of a group.",
        shown="the topology's, or 64",
        within=(2, LINK_END.largest + 1),
    )
    degree: int = like(RelaySettings, "degree")
    experts: int = setting(256, "The experts that its tables hold.", within=(1, _MAX_EXPERTS))
    replicas: int = setting(
        lambda it: it.experts + it.nodes,
        "Copies of experts in all.",
        shown="the experts, and one more for each node",
        within=(1, EMPTY_SLOT),
    )
    max_pairs: int = like(RelaySettings, "max_pairs", shown=None)
    max_tokens: int = setting(8192, "A node's longest batch.", within=(1, wire.TOKEN.largest + 1))
    depth_limit: int = like(RelaySettings, "depth_limit")
    tree_nodes: int = like(RelaySettings, "tree_nodes")
    builder_stages: int = setting(
        1,
        "Register stages in each of its steps: 1, or 5 for an FPGA's clock.",
        within=(1, FPGA_STAGES),
        check=_a_staging,
    )


class BuilderParameters(BuilderSettings):
    """Everything that fixes a tree builder, checked as a whole."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.replicas < self.experts:
            raise InputError(
                Key("replicas", self.replicas), f" is less than the experts, {self.experts}"
            )

    @property
    def header_bits(self) -> int:
        return wire.FIXED_BITS + self.tree_nodes * (self.degree + 1)
