"""What a node holds after dispatch, laid out as DeepEP gives it."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from relayfab_model.relay.exchange import Exchange
from relayfab_model.relay.host.arrivals import Arrivals
from relayfab_model.workload.trace import NO_EXPERT


class Received(NamedTuple):
    """In order of source and then token."""

    rows: NDArray[np.int64]
    values: NDArray[np.float32]
    local_ids: NDArray[np.int64]
    gates: NDArray[np.float32]
    deliveries: NDArray[np.int64]
    """Where each is in the hosts' memory."""
    local_experts: NDArray[np.int64]
    """The expert that each local id stands for."""

    @property
    def tokens_per_expert(self) -> list[int]:
        chosen = self.local_ids[self.local_ids != NO_EXPERT]
        counts: list[int] = np.bincount(chosen, minlength=len(self.local_experts)).tolist()
        return counts


def received_by_node(exchange: Exchange) -> list[Received]:
    blocks: dict[int, list[Arrivals]] = defaultdict(list)
    for block in exchange.arrivals():
        blocks[int(block.identities[0, 0])].append(block)
    nodes = range(exchange.topology.accelerators)
    return [_received(exchange, node, blocks[node]) for node in nodes]


def _received(exchange: Exchange, node: int, blocks: list[Arrivals]) -> Received:
    batch, count = exchange.batch, sum(len(block.values) for block in blocks)
    held = np.unique(np.concatenate([each.expert[each.node == node] for each in batch.placements]))
    rows, deliveries = np.zeros((2, count), np.int64)
    values = np.zeros((count, exchange.down.values), np.float32)
    ids = np.full((count, batch.gates.shape[1]), NO_EXPERT)
    gates = np.zeros(ids.shape, np.float32)
    for block in blocks:
        start = block.rows[0] - blocks[0].rows[0]
        own = slice(start, start + len(block.rows))
        rows[own], values[own] = exchange.rows_of(*block.identities[:, 1:].T), block.values
        deliveries[own] = block.rows
        # Pairs travel in slot order, but without the gaps.
        slots = batch.destinations[rows[own]] == node
        ids[own][slots] = np.searchsorted(held, block.experts)
        gates[own][slots] = block.gates[:, 0]
    order = np.lexsort((rows, batch.sources[rows]))
    return Received(rows[order], values[order], ids[order], gates[order], deliveries[order], held)
