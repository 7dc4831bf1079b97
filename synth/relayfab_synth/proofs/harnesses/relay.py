"""A whole relay with any input at all, garbled packets included."""

from amaranth import Cat

from relayfab_hw.relay.combine.landing import Landing
from relayfab_hw.relay.combine.reducer import Reducer
from relayfab_hw.relay.dispatch.copy_counter import CopyCounter
from relayfab_hw.relay.parts.checker import Checker
from relayfab_hw.relay.parts.depth_queues import DepthQueues
from relayfab_hw.relay.parts.inlet import Inlets
from relayfab_hw.relay.parts.splitter import Splitter
from relayfab_hw.relay.relay import Relay
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import RelayParameters
from relayfab_model.spec.sizing import smallest_cells
from relayfab_synth.proofs.harness import Harness
from relayfab_synth.proofs.harnesses.stand_ins import anything

_IRRELEVANT = (Inlets, Checker, Splitter, DepthQueues, CopyCounter, Landing, Reducer)


def smallest_relay(*, flit_bits: int, depth_limit: int = 1, batches: int = 2) -> RelayParameters:
    """A chunk is one flit."""
    ones = ("degree", "lanes", "max_pairs", "banks", "reducers", "sum_cells", "adder_latency")
    return RelayParameters(
        **dict.fromkeys(ones, 1),
        depth_limit=depth_limit,
        cells=smallest_cells(depth_limit, batches),
        batches=batches,
        tree_nodes=2,
        flit_bits=flit_bits,
        chunk_bytes=flit_bits // 8,
    )


def relay_handshakes(*, flit_bits: int) -> Harness:
    unit = Relay(smallest_relay(flit_bits=flit_bits))
    h = Harness(unit, stand_ins=dict.fromkeys(_IRRELEVANT, anything))
    h.drive_freely(unit, *unit.signature.members)
    resumed = [
        h.ever(f"{name}_resumed", h.claim_handshake(name, getattr(unit, name)[0]))
        for name in wire.HOST_OUTPUTS
    ]
    h.goal(Cat(resumed).all())
    return h
