"""The ports of the tree builder and the packer, which a node passes on."""

from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.relay.parts.bus import flit_stream
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import RelayParameters
from relayfab_model.spec.rounds import LOAD_BITS
from relayfab_model.spec.tree_builder import (
    ADDRESS_BITS,
    BATCH_FIELDS,
    BEAT_BITS,
    DATA_BITS,
    FAULT_BITS,
    BuilderParameters,
)

TABLE_WRITE = data.StructLayout({"valid": 1, "address": ADDRESS_BITS, "data": DATA_BITS})
DESCRIPTOR = data.StructLayout({name: field.bits for name, field in BATCH_FIELDS.items()})


def ids_layout(slots: int) -> data.ArrayLayout:
    return data.ArrayLayout(wire.PAIR_EXPERT.bits, slots)


def values_stream(flit_bits: int) -> stream.Signature:
    return stream.Signature(data.StructLayout({"data": flit_bits}))


def rows_stream(degree: int) -> stream.Signature:
    """A vector of loads, a node's ports in each beat."""
    return flit_stream(degree * LOAD_BITS)


def control_members() -> dict[str, wiring.Member]:
    return {
        "node": In(wire.SOURCE.bits),
        "table": In(TABLE_WRITE),
        "idle": Out(1),
        "faults": Out(FAULT_BITS),
    }


def builder_members(parameters: BuilderParameters) -> dict[str, wiring.Member]:
    ids = ids_layout(parameters.max_pairs)
    tree = data.StructLayout({"header": parameters.header_bits, "replicas": ids, "last": 1})
    return {
        **control_members(),
        "batch": In(stream.Signature(DESCRIPTOR)),
        "token": In(stream.Signature(data.StructLayout({"experts": ids}))),
        "tree": Out(stream.Signature(tree)),
        "loads": Out(rows_stream(parameters.degree)),
        "sums": In(rows_stream(parameters.degree)),
    }


def beat_bits(max_pairs: int) -> int:
    return max(int(DESCRIPTOR.size), max_pairs * wire.PAIR_BITS)


def beat_stream(max_pairs: int) -> stream.Signature:
    """`kind` is a `Beat`. `data` has a token's pairs, or a descriptor."""
    return stream.Signature(data.StructLayout({"data": beat_bits(max_pairs), "kind": BEAT_BITS}))


def pairs_layout(relay: RelayParameters) -> data.StructLayout:
    """A token's header, and the pairs that follow it in its first chunk."""
    return data.StructLayout(
        {
            "header": relay.header.bits,
            "pairs": relay.max_pairs * wire.PAIR_BITS,
            "pair_flits": wire.LENGTH.bits,
            "collect": 1,
        }
    )


def planning_members(relay: RelayParameters) -> dict[str, wiring.Member]:
    """Those of a packer that are its planner's."""
    flits = flit_stream(relay.flit_bits)
    return {
        **control_members(),
        "epoch": In(wire.EPOCH.bits),
        "dispatch_format": In(wire.FORMAT.bits),
        "token": In(beat_stream(relay.max_pairs)),
        "loads_in": Out(flits),
        "loads_out": In(flits),
        "load_parent": Out(relay.degree),
        "load_children": Out(relay.degree),
    }


def striping_members(relay: RelayParameters) -> dict[str, wiring.Member]:
    """The rest."""
    flits = flit_stream(relay.flit_bits)
    return {
        "dispatch_flits": In(wire.TOKEN_FLITS_BITS),
        "result_flits": In(wire.TOKEN_FLITS_BITS),
        "values": In(values_stream(relay.flit_bits)).array(relay.lanes),
        "dispatch_in": Out(flits).array(relay.lanes),
        "collect": Out(flits).array(relay.lanes),
    }
