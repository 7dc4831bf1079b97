"""A whole relay with any input at all, garbled packets included."""

from amaranth import Cat

from relayfab_hw.relay.combine.landing import Landing
from relayfab_hw.relay.combine.reducer import Reducer
from relayfab_hw.relay.parts.depth_queues import DepthQueues
from relayfab_hw.relay.parts.inlet import Inlets
from relayfab_hw.relay.parts.splitter import Splitter
from relayfab_hw.relay.relay import Relay
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import RelayParameters, smallest_cells
from relayfab_synth.proofs.harness import Harness
from relayfab_synth.proofs.harnesses.stand_ins import anything

_IRRELEVANT = (Inlets, Splitter, DepthQueues, Landing, Reducer)


def smallest_relay(*, flit_bits: int, chunk_bytes: int, pipelined: int) -> RelayParameters:
    ones = ("degree", "depth_limit", "max_pairs", "banks", "reducers", "sum_cells", "adder_latency")
    return RelayParameters(
        **dict.fromkeys(ones, 1),
        cells=smallest_cells(1),
        tree_nodes=2,
        flit_bits=flit_bits,
        chunk_bytes=chunk_bytes,
        pipelined=pipelined,
    )


def relay_handshakes(*, flit_bits: int, pipelined: int) -> Harness:
    unit = Relay(
        smallest_relay(flit_bits=flit_bits, chunk_bytes=flit_bits // 8, pipelined=pipelined)
    )
    h = Harness(unit, stand_ins=dict.fromkeys(_IRRELEVANT, anything))
    h.drive_freely(unit, *unit.signature.members)
    resumed = [
        h.ever(f"{name}_resumed", h.claim_handshake(name, getattr(unit, name)[0]))
        for name in wire.HOST_OUTPUTS
    ]
    h.goal(Cat(resumed).all())
    return h
