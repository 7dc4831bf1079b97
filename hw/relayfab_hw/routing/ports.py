"""The ports of the tree builder and the packer, which a node passes on."""

from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.relay.parts.bus import flit_stream
from relayfab_model.spec import wire
from relayfab_model.spec.tree_builder import ADDRESS_BITS, DATA_BITS, FAULT_BITS, BuilderParameters

TABLE_WRITE = data.StructLayout({"valid": 1, "address": ADDRESS_BITS, "data": DATA_BITS})
TOKEN_FLITS_BITS = wire.CHUNK.bits + wire.LENGTH.bits


def ids_layout(slots: int) -> data.ArrayLayout:
    return data.ArrayLayout(wire.PAIR_EXPERT.bits, slots)


def values_stream(flit_bits: int) -> stream.Signature:
    return stream.Signature(data.StructLayout({"data": flit_bits}))


def control_members() -> dict[str, wiring.Member]:
    return {
        "node": In(wire.SOURCE.bits),
        "table": In(TABLE_WRITE),
        "idle": Out(1),
        "faults": Out(FAULT_BITS),
    }


def builder_members(parameters: BuilderParameters) -> dict[str, wiring.Member]:
    ids = ids_layout(parameters.max_pairs)
    token = data.StructLayout({"experts": ids, "last": 1})
    tree = data.StructLayout({"header": parameters.header_bits, "replicas": ids, "last": 1})
    return {
        **control_members(),
        "token": In(stream.Signature(token)),
        "tree": Out(stream.Signature(tree)),
    }


def packer_members(*, max_pairs: int, flit_bits: int, lanes: int) -> dict[str, wiring.Member]:
    gates = data.ArrayLayout(wire.PAIR_GATE.bits, max_pairs)
    token = {"experts": ids_layout(max_pairs), "gates": gates, "collect": 1, "last": 1}
    return {
        **control_members(),
        "epoch": In(wire.EPOCH.bits),
        "dispatch_format": In(wire.FORMAT.bits),
        "dispatch_flits": In(TOKEN_FLITS_BITS),
        "result_flits": In(TOKEN_FLITS_BITS),
        "token": In(stream.Signature(data.StructLayout(token))),
        "values": In(values_stream(flit_bits)).array(lanes),
        "dispatch_in": Out(flit_stream(flit_bits)).array(lanes),
        "collect": Out(flit_stream(flit_bits)).array(lanes),
    }
