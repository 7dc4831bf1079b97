"""The memory that a simulation is sure to need, so that too large a one is refused at once."""

import numpy as np

from relayfab_model.errors import Key, Part
from relayfab_model.memory import check_memory, memory_bytes
from relayfab_model.relay.host.memory import Delivery, Message
from relayfab_model.simulation.settings import DEFAULT_HIDDEN, SimulationSettings
from relayfab_model.spec.parameters import RelayParameters
from relayfab_model.topology.graph import Topology
from relayfab_model.workload.batch import NOWHERE
from relayfab_model.workload.settings import Traffic, Workload
from relayfab_model.workload.workload import Batches

_FP32_BYTES, _BF16_BYTES = 4, 2


def check_asked(workload: Traffic | Batches, nodes: int, settings: SimulationSettings) -> None:
    """Before the tokens are drawn, which takes minutes when there are too many."""
    if isinstance(workload, Workload) and workload.tokens_per_node and not settings.timing_only:
        tokens = nodes * workload.tokens_per_node
        hidden = settings.hidden or (DEFAULT_HIDDEN if settings.activations is None else 1)
        _check(tokens * hidden * 2 * (_FP32_BYTES + _BF16_BYTES), tokens, hidden, settings)


def check_footprint(
    batches: Batches,
    topology: Topology,
    hidden: int,
    relay: RelayParameters,
    settings: SimulationSettings,
) -> None:
    """Of the largest layer, or with overlap of all, and of every layer's sums."""
    by_layer = batches.tokens_by_layer
    largest = max(by_layer)
    tokens, sum_bytes = (
        sum(by_layer) if settings.overlap else largest,
        hidden * relay.partial_bits // 8,
    )
    chunks = sum_bytes // relay.chunk_bytes
    per_token = Message.dtype.itemsize + chunks
    per_delivery, kept = Delivery.dtype.itemsize + chunks, 0
    if not settings.timing_only:
        passes = 2 if settings.runs_backward else 1
        per_token += passes * 2 * sum_bytes + _FP32_BYTES * hidden
        per_delivery += passes * sum_bytes + (passes - 1) * _FP32_BYTES * hidden
        kept = passes * _FP32_BYTES * hidden * sum(by_layer)
    _check(least := kept + tokens * per_token, tokens, hidden, settings)
    if least + tokens * batches.top_k * per_delivery > memory_bytes():
        nodes = np.sort(batches.batch(by_layer.index(largest), topology).destinations, axis=1)
        deliveries = int((np.diff(nodes, axis=1, prepend=NOWHERE) != 0).sum())
        _check(
            least + deliveries * tokens // max(1, largest) * per_delivery, tokens, hidden, settings
        )


def _check(least_bytes: int, tokens: int, hidden: int, settings: SimulationSettings) -> None:
    advice: list[Part] = ["lower ", Key("hidden"), " or ", Key("tokens_per_node")]
    if not settings.timing_only:
        advice += [", or carry no values, with ", Key("timing_only", True)]
    check_memory(least_bytes, f"{tokens:,} tokens of {hidden:,} values", *advice)
