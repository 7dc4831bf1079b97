"""What the hosts hold for a batch that is planned in rounds."""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from relayfab_model.errors import InputError, Key
from relayfab_model.relay.host.memory import MISSING
from relayfab_model.routing.trees import ROOT, Trees
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import RelayParameters
from relayfab_model.spec.rounds import (
    LOAD_BITS,
    MAX_LOAD,
    TREE_NS,
    load_index,
    pricing_ns,
    round_of,
)
from relayfab_model.topology.graph import Topology
from relayfab_model.workload.batch import Batch

_OnArrays = Callable[..., NDArray[np.int64]]
_rounds_of, _load_indices = cast(_OnArrays, round_of), cast(_OnArrays, load_index)


class Rounds(NamedTuple):
    links: NDArray[np.int32]
    sums: NDArray[np.uint16]
    """These two are `HostMemory`'s."""
    planners: dict[str, NDArray[np.int64]]
    """[nodes], for each of these fields of a `Planner`."""
    peak_tokens: NDArray[np.float64]
    """[nodes]: the time of the group's busiest link, in tokens, as far as the sums tell a host."""

    @property
    def longest_cycles(self) -> int:
        """From a sum until its host has planned the next round."""
        planners = self.planners
        tokens = -(-planners["tokens"] // planners["rounds"])
        cycles = planners["pricing_cycles"] + tokens * planners["tree_cycles"]
        return int(cycles[planners["sums_due"] > 0].max(initial=0))


def load_rounds(
    batch: Batch,
    trees: Trees,
    topology: Topology,
    parameters: RelayParameters,
    *,
    payloads: bool,
    fenced: bool = False,
) -> Rounds:
    """If `fenced`, every group has a sum, which tells a host that all the others have begun."""
    flits, sums_due, first_sum, position, pricing = np.zeros((5, topology.nodes), np.int64)
    rows, rounds = 0, np.ones(topology.nodes, np.int64)
    for index in range(len(topology.groups)):
        own_rounds = trees.rounds[index] if index < len(trees.rounds) else 1
        if due := max(own_rounds - 1, int(fenced)):
            members = np.flatnonzero(topology.group_of == index)
            flits[members] = _vector_flits(len(members), parameters)
            rounds[members], sums_due[members], first_sum[members] = own_rounds, due, rows
            position[members] = np.arange(len(members))
            pricing[members] = pricing_ns(len(members))
            rows += due
    tokens = np.bincount(batch.sources, minlength=topology.nodes)
    cycles_per_ns = topology.full_rate / parameters.flit_bits
    planners = {"flits": flits, "sums_due": sums_due, "first_sum": first_sum, "tokens": tokens}
    planners |= {"rounds": rounds, "first_token": np.zeros_like(rounds)}
    for name, ns in (("pricing_cycles", pricing), ("tree_cycles", TREE_NS)):
        planners[name] = np.full(topology.nodes, np.ceil(ns * cycles_per_ns), np.int64)
    peaks = np.zeros(topology.nodes)
    no_values = np.zeros(0, np.int32), np.zeros((0, 0), np.uint16)
    if not rows:
        return Rounds(*no_values, planners, peaks)

    arcs, token = topology.arcs, trees.token[trees.tree_of_entry]
    source = batch.sources[token]
    own_round = _rounds_of(batch.token_ids[token], tokens[source], rounds[source])
    told = (trees.arc != ROOT) & (own_round < rounds[source] - 1)
    loads = np.bincount(trees.arc[told], minlength=len(arcs.tail)) / topology.shares
    np.maximum.at(peaks, topology.group_of[arcs.tail], loads)
    peaks = peaks[topology.group_of]
    if not payloads:
        return Rounds(*no_values, planners, peaks)

    links = np.full(len(told), MISSING, np.int32)
    links[told] = _load_indices(position[arcs.tail], arcs.port, parameters.degree)[trees.arc[told]]
    width = int(flits.max()) * parameters.flit_bits // LOAD_BITS
    places = (first_sum[source] + own_round)[told] * width + links[told]
    sums = np.bincount(places, minlength=rows * width).clip(max=MAX_LOAD)
    return Rounds(links, sums.astype(np.uint16).reshape(rows, width), planners, peaks)


def _vector_flits(nodes: int, parameters: RelayParameters) -> int:
    if (counts := nodes * parameters.degree) > parameters.load_counts:
        raise InputError(
            f"to plan in rounds, a group of {nodes} nodes sums {counts} loads, and ",
            Key("load_counts"),
            f" is {parameters.load_counts}",
        )
    return wire.flits_for(counts * LOAD_BITS, parameters.flit_bits)
