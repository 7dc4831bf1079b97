"""Turns a batch and its trees into what each host holds before dispatch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from relayfab_model.errors import InputError, Key
from relayfab_model.kernel.record import columns
from relayfab_model.relay.host.formats import Payload
from relayfab_model.relay.host.memory import MISSING, Chunking, Delivery, HostMemory, Message
from relayfab_model.relay.host.rounds import Rounds
from relayfab_model.routing.trees import ROOT, Trees
from relayfab_model.settings import check_range
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import RelayParameters
from relayfab_model.topology.graph import Topology
from relayfab_model.workload.batch import NOWHERE, Batch

PAIR: np.dtype[np.void] = np.dtype(
    {
        "names": ["replica", "gate"],
        "formats": ["<u2", "<f4"],
        "offsets": [wire.PAIR_EXPERT.offset // 8, wire.PAIR_GATE.offset // 8],
    }
)
MAX_HIDDEN = 1 << 20


@dataclass(frozen=True)
class Loaded:
    """The hosts' memory, their shares of it, and views of its words by row."""

    memory: HostMemory
    summed: NDArray[np.bool_]
    """[trees of combine, k]: the slots whose outputs each one sums."""
    places: NDArray[np.int64]
    """[trees of combine, k]: where those slots' pairs were, among the pairs that a host got."""
    first_message: NDArray[np.int64]
    """[nodes + 1], in dispatch."""
    first_result: NDArray[np.int64]
    """[nodes + 1], in combine."""
    first_delivery: NDArray[np.int64]
    """[nodes + 1]"""
    tokens: NDArray[np.uint16]
    results: NDArray[np.uint16]
    received_pairs: NDArray[np.void]
    received_values: NDArray[np.uint16]


def token_flits(payload: Payload, parameters: RelayParameters) -> int:
    hidden = payload.values
    check_range("hidden", hidden, 1, MAX_HIDDEN)
    flits = wire.flits_for(payload.words * 16, parameters.flit_bits)
    if flits > parameters.chunk_flits * (wire.CHUNK.largest + 1):
        raise InputError(
            Key("hidden", hidden),
            f" needs more than {wire.CHUNK.largest + 1} chunks of {parameters.chunk_bytes} bytes; "
            "raise ",
            Key("chunk_bytes"),
        )
    return flits


def check_trees(trees: Trees, parameters: RelayParameters) -> None:
    """A relay would drop such a tree, and its COLLECT would never be answered."""
    depth, size = int(trees.depth.max(initial=0)), int(trees.sizes.max(initial=0))
    if depth > parameters.depth_limit:
        raise InputError(
            f"a tree is {depth} deep, and ", Key("depth_limit"), f" is {parameters.depth_limit}"
        )
    if size > parameters.tree_nodes:
        raise InputError(
            f"a tree has {size} nodes, and ", Key("tree_nodes"), f" is {parameters.tree_nodes}"
        )


def wire_entries(trees: Trees, topology: Topology, degree: int) -> NDArray[np.int64]:
    entries = trees.delivers.astype(np.int64) << degree
    linked = trees.arc != ROOT
    ports = topology.arcs.port[trees.arc[linked]].astype(np.int64)
    np.bitwise_or.at(entries, trees.parents()[linked], 1 << ports)
    return entries


def _pair_view(rows: NDArray[np.uint16], pairs: int) -> NDArray[np.void]:
    return rows[:, : pairs * PAIR.itemsize // 2].view(PAIR)


def _reached(batch: Batch, trees: Trees, topology: Topology) -> NDArray[np.bool_]:
    """[trees, k]: the slots whose experts each tree delivers to."""
    delivering_tree = trees.tree_of_entry[trees.delivers]
    delivering_node = trees.nodes(topology.arcs, batch.sources)[trees.delivers]
    destinations = batch.destinations[trees.token]
    reached: NDArray[np.bool_] = (destinations != NOWHERE) & np.isin(
        np.arange(len(trees.token))[:, None] * topology.nodes + destinations,
        delivering_tree * topology.nodes + delivering_node,
    )
    return reached


def _messages(batch: Batch, trees: Trees) -> list[Message]:
    messages = Message.array(len(trees.token))
    _, first_copy, token_of = np.unique(trees.token, return_index=True, return_inverse=True)
    fields = columns(messages)
    fields["token"] = batch.token_ids[trees.token]
    fields["copy_number"] = np.arange(len(messages)) - first_copy[token_of]
    fields["first_entry"], fields["entries"] = trees.first[:-1], trees.sizes
    return messages


def load_hosts(
    batch: Batch,
    trees: Trees,
    topology: Topology,
    parameters: RelayParameters,
    rounds: Rounds,
    *,
    down: Payload,
    up: Payload,
    payloads: bool,
) -> Loaded:
    back = trees.phases[1]
    check_trees(trees, parameters)
    check_trees(back, parameters)
    down_flits, up_flits = (token_flits(payload, parameters) for payload in (down, up))
    down_chunks, up_chunks = (-(-each // parameters.chunk_flits) for each in (down_flits, up_flits))
    delivering_node = trees.nodes(topology.arcs, batch.sources)[trees.delivers]
    sent, asked, received = len(trees.token), len(back.token), len(delivering_node)

    # A tree carries the pairs of the experts that it reaches, in slot order.
    carried = summed = listed = _reached(batch, back, topology)
    if trees.combine:
        # Hosts that different trees reach may share a sum, so all must see one list of pairs.
        carried, listed = (batch.destinations[each.token] != NOWHERE for each in trees.phases)
    if (most := carried.sum(axis=1).max(initial=0)) > parameters.max_pairs:
        raise InputError(
            f"a token has {most} experts, and ", Key("max_pairs"), f" is {parameters.max_pairs}"
        )

    flit_words = parameters.flit_bits // 16
    value_words, pair_words = (
        max(down_flits, up_flits) * flit_words,
        parameters.pair_flits * flit_words,
    )
    shapes = [(batch.tokens, value_words), (sent, pair_words), (asked, value_words)]
    shapes += [(received, pair_words), (received, value_words)]
    starts = np.cumsum([0] + [rows * width for rows, width in shapes])
    words = np.zeros(starts[-1] if payloads else 0, np.uint16)
    tokens, sent_pairs, results, received_pairs, received_values = (
        words[start:end].reshape(-1, width)
        for start, end, (_, width) in zip(starts, starts[1:], shapes, strict=False)
    )
    if payloads:
        tree, slot = carried.nonzero()
        place = carried.cumsum(axis=1)[tree, slot] - 1
        pairs = _pair_view(sent_pairs, parameters.max_pairs)
        pairs["replica"][tree, place] = batch.replicas[trees.token[tree], slot]
        pairs["gate"][tree, place] = batch.gates[trees.token[tree], slot]

    messages, deliveries = _messages(batch, trees), Delivery.array(received)
    collects = _messages(batch, back) if trees.combine else messages
    fields = columns(messages)
    fields["pairs"] = carried.sum(axis=1)
    fields["values_at"] = trees.token * value_words
    fields["pairs_at"] = starts[1] + np.arange(sent) * pair_words
    columns(collects)["result_at"] = starts[2] + np.arange(asked) * value_words
    columns(deliveries)["pairs_at"] = starts[3] + np.arange(received) * pair_words
    columns(deliveries)["values_at"] = starts[4] + np.arange(received) * value_words

    entries = wire_entries(trees, topology, parameters.degree)
    if trees.combine:
        columns(collects)["first_entry"] += len(entries)
        entries = np.append(entries, wire_entries(back, topology, parameters.degree))
    memory = HostMemory(
        messages,
        collects,
        entries,
        deliveries,
        np.full(2 * received, MISSING, np.int32),
        np.zeros((received, down_chunks), np.uint8),
        np.zeros((asked, up_chunks), np.uint8),
        words,
        rounds.links,
        rounds.sums,
        Chunking(down_flits, parameters.chunk_flits, down_chunks, down.format.code),
        Chunking(up_flits, parameters.chunk_flits, up_chunks, up.format.code),
        parameters.max_pairs,
    )
    every_node = np.arange(topology.nodes + 1)
    return Loaded(
        memory,
        summed,
        listed.cumsum(axis=1) - 1,
        np.searchsorted(batch.sources[trees.token], every_node),
        np.searchsorted(batch.sources[back.token], every_node),
        np.searchsorted(np.sort(delivering_node), every_node),
        tokens[:, : down.words],
        results[:, : up.words],
        _pair_view(received_pairs, parameters.max_pairs),
        received_values,
    )
