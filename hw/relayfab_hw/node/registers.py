"""A node's registers. Software relies on their order: add only at the end of a block."""

from relayfab_hw.axi.register_map import Block, Field, Kind, Register, RegisterMap
from relayfab_hw.node.parameters import NodeParameters
from relayfab_hw.routing.ports import TOKEN_FLITS_BITS
from relayfab_model.spec import optical, tree_builder, wire
from relayfab_model.spec.link import LINE_VERSION

MAP_VERSION = 2
ADDRESS_BITS = 12
LANE_INPUTS = ("values", "reply")
LANE_STREAMS = (*LANE_INPUTS, *wire.HOST_OUTPUTS)

_STOPPED, _IDLE = "`run` is 0", "the packer is `idle`"


def node_registers(parameters: NodeParameters) -> RegisterMap:
    relay = parameters.relay
    blocks = (
        Block("about", 0x000, "What this node is.", _about(parameters)),
        Block("control", 0x040, "The node as a whole.", _CONTROL),
        Block("lane", 0x400, "Each host lane.", _LANE, relay.lanes),
        Block("link", 0x800, "Each physical port.", _LINK, relay.degree),
    )
    return RegisterMap("relayfab_node", MAP_VERSION, ADDRESS_BITS, blocks)


def _constants(name: str, meaning: str, **values: int) -> Register:
    """Side by side, in equal shares of the word's bytes."""
    bits = 4 // len(values) * 8
    fields = (
        Field(field, bits * place, bits, constant=value)
        for place, (field, value) in enumerate(values.items())
    )
    return Register(name, Kind.CONSTANT, meaning, tuple(fields))


def _about(parameters: NodeParameters) -> tuple[Register, ...]:
    relay, builder = parameters.relay, parameters.builder
    return (
        _constants("id", "`RFAB` in ASCII", value=int.from_bytes(b"RFAB")),
        _constants(
            "versions",
            "Of this map, the wire format and the line's frames",
            map=MAP_VERSION,
            wire=wire.WIRE_VERSION,
            line=LINE_VERSION,
        ),
        _constants(
            "shape",
            "Parameters",
            degree=relay.degree,
            lanes=relay.lanes,
            max_pairs=relay.max_pairs,
            partial_bits=relay.partial_bits,
        ),
        _constants("sizes", "Parameters", flit_bits=relay.flit_bits, chunk_flits=relay.chunk_flits),
        _constants(
            "trees", "Parameters", depth_limit=relay.depth_limit, tree_nodes=relay.tree_nodes
        ),
        _constants("group", "Parameters", nodes=builder.nodes, experts=builder.experts),
        _constants("max_tokens", "The longest batch", value=builder.max_tokens),
    )


def _setting(name: str, bits: int, meaning: str, only_while: str = "") -> Register:
    return Register(name, Kind.SETTING, meaning, (Field("value", 0, bits),), only_while)


_CONTROL = (
    _setting("run", 1, "1 starts the relay and its links. 0 ends them, and resets the packer"),
    Register(
        "status",
        Kind.STATUS,
        "`irq` is high while `broken` or `faults` is not 0",
        (
            Field("up", 0, 1, "Running, and every enabled link is up"),
            Field("broken", 1, 1, "Some link is broken"),
            Field("idle", 2, 1, "The packer has no batch under way"),
            Field("faults", 8, tree_builder.FAULT_BITS, "The tree builder's"),
        ),
    ),
    _setting("node", wire.SOURCE.bits, "This node's number", _STOPPED),
    _setting("epoch", wire.EPOCH.bits, "The same on every node of a group", _STOPPED),
    _setting("dispatch_format", wire.FORMAT.bits, "0 for BF16, 1 for FP8, 2 for FP32", _IDLE),
    _setting("dispatch_flits", TOKEN_FLITS_BITS, "The flits of a token's values", _IDLE),
    _setting("result_flits", TOKEN_FLITS_BITS, "The flits of a token's result", _IDLE),
    _setting("table_address", tree_builder.ADDRESS_BITS, "In the tree builder's tables"),
    Register("table_data", Kind.COMMAND, "Writes the word at `table_address`", only_while=_IDLE),
    Register("clear", Kind.COMMAND, "Any word sets every counter to 0"),
    Register("stale", Kind.STATUS, "Packets of another epoch, since `run` was set"),
    Register("malformed", Kind.STATUS, "Malformed packets, since `run` was set"),
    Register("token_beats", Kind.COUNTER, "Beats of the `token` stream"),
    Register("token_stalls", Kind.COUNTER, "Cycles in which it offered one in vain"),
    Register("corrected", Kind.STATUS, "With ECC: flits corrected, since `run` was set"),
    Register("uncorrectable", Kind.STATUS, "With ECC: flits that could not be, since then"),
)

_LANE = (
    *(
        Register(f"{stream}_{name}", Kind.COUNTER, meaning.format(stream))
        for stream in LANE_STREAMS
        for name, meaning in (
            ("flits", "Beats of the `{}` stream"),
            ("stalls", "Cycles in which `{}` offered one in vain"),
        )
    ),
    Register("drops", Kind.COUNTER, "Stale or malformed packets from this lane"),
)

_LINK = (
    Register(
        "map",
        Kind.SETTING,
        "Of ports that name one logical port, only the lowest is used",
        (
            Field("logical", 0, optical.PORT_BITS, "Its number in the topology and in trees"),
            Field("enable", 8, 1, "Use this port"),
        ),
        _STOPPED,
    ),
    Register(
        "status",
        Kind.STATUS,
        "Of its adapter",
        (
            Field("locked", 0, 1, "Frames are arriving, whether or not either end runs"),
            Field("up", 1, 1, "It carries flits"),
            Field("broken", 2, 1, "The far end was reset or stopped"),
        ),
    ),
    Register(
        "peer",
        Kind.STATUS,
        "The far end, while `locked`",
        (
            Field("node", 0, wire.SOURCE.bits, "Its `node`"),
            Field("port", 16, optical.PORT_BITS, "Its physical port"),
        ),
    ),
    Register("flits_sent", Kind.COUNTER, "By the relay; a replay is not counted again"),
    Register("flits_received", Kind.COUNTER, "By the relay"),
    Register("stalls", Kind.COUNTER, "Cycles in which the port was in use and had no room"),
    Register("drops", Kind.COUNTER, "Stale or malformed packets from this port"),
    Register("bad_frames", Kind.COUNTER, "Frames that failed their CRC while `locked`"),
    Register("replays", Kind.COUNTER, "Times that the far end asked for flits again"),
)
