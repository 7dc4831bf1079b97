"""Put any lengths on the links: the trees' total length must fit in the links' total capacity.

A token's shortest tree is hard to find, so each is bounded from below by Wong's dual ascent.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from relayfab_model.kernel.jit import kernel, step
from relayfab_model.routing.demand import Demand
from relayfab_model.topology.graph import Arcs, Topology


class _Ascent(NamedTuple):
    left: Any
    """[arcs]: what is not yet paid of the length of each one's opposite."""
    seen: Any
    needed_by: Any
    """[nodes]: the slot for which it is the only holder, or -1."""
    active: Any
    queue: Any


def volume_bound(topology: Topology, demand: Demand, lengths: NDArray[np.int64]) -> float:
    nodes, slots = topology.nodes, demand.experts.shape[1]
    sizes = (len(lengths), nodes, nodes, slots, nodes)
    ascent = _Ascent._make(np.full(size, -1) for size in sizes)
    total = _least_length(topology.arcs, demand, lengths[topology.opposites], ascent)
    return total / float(lengths @ topology.shares)


@step
def _raise_moat(
    arcs: Arcs, demand: Demand, ascent: _Ascent, row: int, slot: int, visit: int
) -> int:
    """Any tree enters the set of nodes that reach this expert for nothing: pay for that once.

    Returns 0 when the set has the source, or a node that another slot will pay to reach.
    """
    expert, queue, size = demand.experts[row, slot], ascent.queue, 0
    for node in demand.holder[demand.first[expert] : demand.first[expert + 1]]:
        ascent.seen[node], queue[size] = visit, node
        size += 1
    done = 0
    while done < size:
        node, other = queue[done], ascent.needed_by[queue[done]]
        if node == demand.sources[row] or (other >= 0 and other != slot and ascent.active[other]):
            return 0
        for arc in range(arcs.first[node], arcs.first[node + 1]):
            if ascent.left[arc] == 0 and ascent.seen[arcs.head[arc]] != visit:
                ascent.seen[arcs.head[arc]], queue[size] = visit, arcs.head[arc]
                size += 1
        done += 1
    paid = 1 << 40
    for node in queue[:size]:
        for arc in range(arcs.first[node], arcs.first[node + 1]):
            if ascent.seen[arcs.head[arc]] != visit:
                paid = min(paid, ascent.left[arc])
    for node in queue[:size]:
        for arc in range(arcs.first[node], arcs.first[node + 1]):
            ascent.left[arc] -= paid * (ascent.seen[arcs.head[arc]] != visit)
    return paid


@kernel
def _least_length(arcs: Arcs, demand: Demand, inward_lengths: Any, ascent: _Ascent) -> int:
    total = visit = 0
    for row in range(len(demand.experts)):
        experts, active = demand.experts[row], 0
        for arc in range(len(inward_lengths)):
            ascent.left[arc] = inward_lengths[arc]
        for slot in range(len(experts)):
            expert = experts[slot]
            ascent.active[slot] = expert >= 0
            active += expert >= 0
            if expert >= 0 and demand.first[expert + 1] == demand.first[expert] + 1:
                ascent.needed_by[demand.holder[demand.first[expert]]] = slot
        while active:
            for slot in range(len(experts)):
                if ascent.active[slot]:
                    visit += 1
                    paid = _raise_moat(arcs, demand, ascent, row, slot, visit)
                    total += paid
                    ascent.active[slot] = paid > 0
                    active -= paid == 0
        for expert in experts:
            ascent.needed_by[demand.holder[demand.first[max(expert, 0)]]] = -1
    return total
