"""A node's registers. Software relies on their order: add only at the end of a block."""

from dataclasses import replace

from relayfab_model.spec import dma, optical, tree_builder, wire
from relayfab_model.spec.link import LINE_VERSION
from relayfab_model.spec.node import NodeParameters
from relayfab_model.spec.register_map import Block, Field, Kind, Register, RegisterMap

MAP_VERSION = 3
ADDRESS_BITS = 12
LANE_INPUTS = ("values", "reply")
LANE_STREAMS = (*LANE_INPUTS, *wire.HOST_OUTPUTS)
TIMEOUTS = ("drain", "dark", "settle", "listen")

_STOPPED, _IDLE = "`run` is 0", "the packer is `idle`"
_UNMANAGED, _DISABLED = "the optical controller is OFF", "`enable` is 0"


def node_registers(parameters: NodeParameters) -> RegisterMap:
    copies = {"lane": parameters.relay.lanes, "link": parameters.relay.degree}
    blocks = (
        Block("about", 0x000, "What this node is.", _about(parameters)),
        *(replace(block, copies=copies.get(name)) for name, block in _BLOCKS.items()),
    )
    return RegisterMap("relayfab_node", MAP_VERSION, ADDRESS_BITS, blocks)


def address_of(name: str, copy: int = 0) -> int:
    """Of `block.register`."""
    block = _BLOCKS[name.partition(".")[0]]
    return block.address(_register(name), copy)


def field_of(name: str) -> wire.Field:
    """`block.register.field`"""
    register, _, field = name.rpartition(".")
    return next(wire.Field(f.offset, f.bits) for f in _register(register).fields if f.name == field)


def _register(name: str) -> Register:
    block, register = name.split(".")
    return next(each for each in _BLOCKS[block].registers if each.name == register)


def _constants(name: str, meaning: str, **values: int) -> Register:
    """Side by side, in equal shares of the word's bytes."""
    bits = 4 // len(values) * 8
    fields = (
        Field(field, bits * place, bits, constant=value)
        for place, (field, value) in enumerate(values.items())
    )
    return Register(name, Kind.CONSTANT, meaning, tuple(fields))


def _about(parameters: NodeParameters) -> tuple[Register, ...]:
    relay, builder, shape = parameters.relay, parameters.builder, parameters.dma_shape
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
        _constants(
            "hosts",
            "Parameters; the first two are 0 in a node with no DMA",
            address_bits=shape.dma.address_bits if shape else 0,
            local_experts=shape.dma.local_experts if shape else 0,
            batches=relay.batches,
            streams=parameters.streams,
        ),
        _constants("dma_tokens", "The DMA's longest batch", value=shape.max_tokens if shape else 0),
    )


def _setting(name: str, bits: int, meaning: str, only_while: str = "") -> Register:
    return Register(name, Kind.SETTING, meaning, (Field("value", 0, bits),), only_while)


_CONTROL = (
    _setting(
        "run", 1, "1 starts the relay and its links. 0 ends them, and resets the packer", _UNMANAGED
    ),
    Register(
        "status",
        Kind.STATUS,
        "`irq` is high while any field from bit 3 up is not 0; or `broken`, if `run` is 1",
        (
            Field("up", 0, 1, "Running, and every enabled link is up"),
            Field("broken", 1, 1, "Some link is broken"),
            Field("idle", 2, 1, "The packer has no batch under way"),
            Field("port_fault", 3, 1, "The optical controller has closed a port"),
            Field("dma_fault", 4, 1, "The DMA's `fault` has a cause"),
            Field("completion", 5, 1, "`notify` is set, and `completed` is not `acknowledged`"),
            Field("faults", 8, tree_builder.FAULT_BITS, "The tree builder's"),
        ),
    ),
    _setting("node", wire.SOURCE.bits, "This node's number", _STOPPED),
    _setting("epoch", wire.EPOCH.bits, "The same on every node of a group", _STOPPED),
    _setting("dispatch_format", wire.FORMAT.bits, "0 for BF16, 1 for FP8, 2 for FP32", _IDLE),
    _setting("dispatch_flits", wire.TOKEN_FLITS_BITS, "The flits of a token's values", _IDLE),
    _setting("result_flits", wire.TOKEN_FLITS_BITS, "The flits of a token's result", _IDLE),
    _setting("table_address", tree_builder.ADDRESS_BITS, "In the node's tables"),
    Register("table_data", Kind.COMMAND, "Writes the word at `table_address`", only_while=_IDLE),
    Register("clear", Kind.COMMAND, "Any word sets every counter to 0"),
    Register("stale", Kind.STATUS, "Packets of another epoch, since `run` was set"),
    Register("malformed", Kind.STATUS, "Malformed packets, since `run` was set"),
    Register("token_beats", Kind.COUNTER, "Beats of the `token` stream"),
    Register("token_stalls", Kind.COUNTER, "Cycles in which it offered one in vain"),
    Register("corrected", Kind.STATUS, "With ECC: flits corrected, since `run` was set"),
    Register("uncorrectable", Kind.STATUS, "With ECC: flits that could not be, since then"),
)

_DMA = (
    _setting("enable", 1, "1 gives the relay to the DMA. 0 resets the DMA, and clears its fault"),
    Register(
        "state",
        Kind.STATUS,
        "Of the DMA",
        (
            Field("active", 0, 1, "It takes descriptors"),
            Field("resting", 1, 1, "It is not active, and has no AXI transaction under way"),
            Field("busy", 2, 1, "A batch is under way"),
        ),
    ),
    _setting("ring_low", 32, "The ring of descriptors, on a multiple of 4 bytes", _DISABLED),
    _setting("ring_high", 32, "The upper half of that address", _DISABLED),
    _setting("ring_mask", dma.COUNT_BITS - 1, "Its entries, a power of two, less 1", _DISABLED),
    _setting("completions_low", 32, "The ring of completions, likewise", _DISABLED),
    _setting("completions_high", 32, "The upper half of that address", _DISABLED),
    _setting("submitted", dma.COUNT_BITS, "The descriptors that software has written"),
    Register("taken", Kind.STATUS, "Those that the DMA has acted on or skipped, modulo 65,536"),
    Register("completed", Kind.STATUS, "The completions that are in memory, modulo 65,536"),
    _setting("acknowledged", dma.COUNT_BITS, "Those that software has read"),
    _setting("notify", 1, "1 raises `irq` while a completion is not acknowledged"),
    Register(
        "fault",
        Kind.STATUS,
        "The first fault that stopped the DMA, or else the first bad descriptor",
        (
            Field("cause", 0, dma.CAUSE_BITS, "0 for none"),
            Field("master", 8, 5, f"The lane, or {dma.CONTROL_MASTER} for the control master"),
            Field("descriptor", 16, dma.COUNT_BITS, "`taken`, at the time"),
        ),
    ),
    Register("fault_low", Kind.STATUS, "After a bus error, the burst's address"),
    Register("fault_high", Kind.STATUS, "The upper half of that address"),
    Register("dismiss", Kind.COMMAND, "Any word clears the fault of a bad descriptor"),
)

_CHANGE = (
    Field("level", 0, 4, "The group has 2^level of the smallest groups"),
    Field("epoch", 4, wire.EPOCH.bits, "The same on every node of the group"),
    Field("spare", 8, 1, "This node is a spare"),
    Field("abort", 9, 1, "Do not drain"),
    Field("settle", 10, 1, "Wait for switches to move"),
    Field("position", 16, optical.POSITION_BITS, "The place that this node is to hold"),
)

_OPTICAL = (
    Register("change", Kind.COMMAND, "Requests a change", _CHANGE, _STOPPED),
    _setting("ports", 32, "The physical ports that the next change is to bring up"),
    _setting("proceed", 1, "Set it when every node in the change is `drained`"),
    Register(
        "state",
        Kind.STATUS,
        "Of the controller",
        (
            Field("state", 0, optical.STATE_BITS, "0 is OFF, 1 is RUN, and 2 is DRAIN"),
            Field("epoch", 4, wire.EPOCH.bits, "The epoch in use"),
            Field("drained", 8, 1, "It is draining, and no batch is under way"),
            Field("drain_timed_out", 9, 1, "The last change was not made"),
            Field("linked", 10, 1, "Some port is in use"),
        ),
    ),
    *(_setting(name, 32, f"The `{name}` time-out, in cycles") for name in TIMEOUTS),
    _setting("outage", 32, "A link that is down for so many cycles is LOST; 0 is never"),
)

_TABLES = (
    Register("next", Kind.COMMAND, "Writes the word after the one last written", only_while=_IDLE),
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
            Field("stranger", 3, 1, "Frames come from another than the link was opened with"),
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
    Register(
        "fault",
        Kind.STATUS,
        "The optical controller's",
        (
            Field("kind", 0, optical.FAULT_BITS, "0 for none"),
            Field("switch", 8, optical.SWITCH_BITS, "The switch under suspicion"),
        ),
    ),
    Register(
        "heard",
        Kind.STATUS,
        "The neighbour that the optical controller heard at the last change",
        (
            Field("position", 0, optical.POSITION_BITS, "Its place"),
            Field("port", 16, optical.PORT_BITS, "Its physical port"),
        ),
    ),
)

_BLOCKS = {
    block.name: block
    for block in (
        Block("control", 0x040, "The node as a whole.", _CONTROL),
        Block("dma", 0x080, "The DMA.", _DMA),
        Block("optical", 0x0C0, "The optical controller.", _OPTICAL),
        Block("tables", 0x100, "The node's tables.", _TABLES),
        Block("lane", 0x400, "Each lane's AXI4-Stream ports.", _LANE),
        Block("link", 0x800, "Each physical port.", _LINK),
    )
}
