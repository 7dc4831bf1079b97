"""`static` and `baton`: a tree grows from the source by joining the cheapest destination left."""

from typing import Any, NamedTuple

import numpy as np

from relayfab_model.kernel.jit import hot, kernel, step
from relayfab_model.kernel.record import Record
from relayfab_model.routing.heap import heap_drop_first, heap_push
from relayfab_model.routing.trees import ROOT, Entries, put_entry
from relayfab_model.spec import tree_rule, wire
from relayfab_model.topology.graph import Arcs

_hash = hot(tree_rule.link_hash)
_jittered = hot(tree_rule.jittered)
_link_cost = hot(tree_rule.link_cost)
_balance_gain = step(tree_rule.balance_gain)

_NODE_BITS = wire.SOURCE.bits
_NONE = -1
_FAR = 1 << 40


class NodeState(Record):
    degree: int
    wanted: int
    """This source's tokens for the node, in the whole batch."""
    gain: int
    own_into: int
    wanted_by: int
    """The last token that wanted the node."""
    in_tree: int
    search: int
    """The search that `cost`, `via` and `depth` belong to, unless the node is in the tree."""
    cost: int
    via: int
    depth: int


class Growth(Record):
    source: int
    token: int
    depth_limit: int
    members: int
    search: int


class Scratch(NamedTuple):
    growth: list[Growth]
    nodes: list[NodeState]
    own: Any
    """[arcs]: the trees that this source has sent over each."""
    members: Any
    heap: Any


def make_scratch(arcs: Arcs) -> Scratch:
    nodes, count = len(arcs.first) - 1, len(arcs.tail)
    members, heap = np.zeros(nodes, np.int64), np.zeros(nodes + count, np.int64)
    return Scratch(
        Growth.array(1), NodeState.array(nodes), np.zeros(count, np.int64), members, heap
    )


@step
def _cheapest(arcs: Arcs, weights: Any, hops: Any, scratch: Scratch, direct: bool) -> int:
    """Dijkstra from the whole tree to its nearest missing destination, or _NONE at a dead end.

    With `direct`, only arcs that lead away from the source are used, and there is no dead end.
    """
    growth, nodes, heap = scratch.growth[0], scratch.nodes, scratch.heap
    growth.search += 1
    size, best = 0, _FAR
    for index in range(growth.members):
        size = heap_push(heap, size, scratch.members[index])
    while size:
        cost, node = divmod(int(heap[0]), 1 << _NODE_BITS)
        size = heap_drop_first(heap, size)
        near = nodes[node]
        if not near.in_tree:
            if cost > near.cost:
                continue
            if near.wanted_by == growth.token:
                return node
        if near.depth == growth.depth_limit:
            continue
        for arc in range(arcs.first[node], arcs.first[node + 1]):
            head = int(arcs.head[arc])
            far = nodes[head]
            if cost + weights[arc] > best or far.in_tree or (direct and hops[head] <= hops[node]):
                continue
            weight = _jittered(int(weights[arc]), _hash(growth.source, growth.token, arc))
            total = cost + _link_cost(weight, scratch.own[arc], far.own_into, far.degree, far.gain)
            if total <= best and (far.search != growth.search or total < far.cost):
                far.search, far.cost, far.via, far.depth = growth.search, total, arc, near.depth + 1
                size = heap_push(heap, size, total << _NODE_BITS | head)
                if far.wanted_by == growth.token:
                    best = total
    return _NONE


@step
def _join(arcs: Arcs, scratch: Scratch, node: int) -> None:
    growth = scratch.growth[0]
    while not scratch.nodes[node].in_tree:
        scratch.nodes[node].in_tree = 1
        scratch.members[growth.members] = node
        growth.members += 1
        node = int(arcs.tail[scratch.nodes[node].via])


@step
def _grow(arcs: Arcs, weights: Any, hops: Any, scratch: Scratch, goals: int, direct: bool) -> bool:
    growth = scratch.growth[0]
    for index in range(growth.members):
        scratch.nodes[scratch.members[index]].in_tree = 0
    root = scratch.nodes[growth.source]
    root.in_tree, root.via, root.depth = 1, ROOT, 0
    scratch.members[0], growth.members = growth.source, 1
    for _ in range(goals):
        node = _cheapest(arcs, weights, hops, scratch, direct)
        if node == _NONE:
            return False
        _join(arcs, scratch, node)
    return True


@step
def _write(arcs: Arcs, scratch: Scratch, entries: Entries, count: int, row: int) -> int:
    """Write the tree in preorder, and add it to what this source has sent."""
    growth, stack = scratch.growth[0], scratch.heap
    stack[0], size = growth.source, 1
    while size:
        size -= 1
        node = int(stack[size])
        here = scratch.nodes[node]
        count = put_entry(entries, count, row, here.via, here.depth, here.wanted_by == growth.token)
        for arc in range(arcs.first[node + 1] - 1, arcs.first[node] - 1, -1):
            child = scratch.nodes[arcs.head[arc]]
            if child.in_tree and child.via == arc:
                scratch.own[arc] += 1
                child.own_into += 1
                stack[size] = arcs.head[arc]
                size += 1
    return count


@step
def _begin_source(
    arcs: Arcs, scratch: Scratch, rows: Any, destinations: Any, balance: bool
) -> None:
    """Forget the last source, and count this one's tokens for each node."""
    for arc in range(len(scratch.own)):
        scratch.own[arc] = 0
    for node in range(len(scratch.nodes)):
        state = scratch.nodes[node]
        state.degree = arcs.first[node + 1] - arcs.first[node]
        state.wanted = state.own_into = state.gain = 0
        state.wanted_by = _NONE
    for token in range(len(rows)):
        for node in destinations[rows[token]]:
            if node >= 0 and scratch.nodes[node].wanted_by != token:
                scratch.nodes[node].wanted_by = token
                scratch.nodes[node].wanted += 1
    for node in range(len(scratch.nodes)):
        state = scratch.nodes[node]
        state.wanted_by = _NONE
        if balance and state.degree:
            state.gain = _balance_gain(state.wanted, len(rows), state.degree)


@kernel
def grow_trees(
    arcs: Arcs,
    weights: Any,
    hops: Any,
    source: int,
    rows: Any,
    destinations: Any,
    depth_limit: int,
    balance: bool,
    scratch: Scratch,
    entries: Entries,
) -> int:
    """One source's trees, from its own `rows` of the batch alone. Returns the entries written."""
    growth = scratch.growth[0]
    growth.source, growth.depth_limit = source, depth_limit
    _begin_source(arcs, scratch, rows, destinations, balance)
    count = 0
    for token in range(len(rows)):
        growth.token = token
        goals = 0
        for node in destinations[rows[token]]:
            if node >= 0 and scratch.nodes[node].wanted_by != token:
                scratch.nodes[node].wanted_by = token
                goals += node != source
        if goals or scratch.nodes[source].wanted_by == token:
            if not _grow(arcs, weights, hops[source], scratch, goals, False):
                _grow(arcs, weights, hops[source], scratch, goals, True)
            count = _write(arcs, scratch, entries, count, rows[token])
    return count
