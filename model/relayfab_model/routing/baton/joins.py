"""Grows one token's tree on link prices, by joining the cheapest missing expert again and again.

Each node has a label, the cost of reaching it from the tree, and a cost to go on from it to an
expert. Most joins are of one or two links, and take one minimum over the nodes.
"""

from typing import Any, NamedTuple

import numpy as np

from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.routing.baton.chart import Chart
from relayfab_model.routing.demand import Demand
from relayfab_model.routing.trees import ROOT, Entries, put_entry
from relayfab_model.spec import prices, wire

_noise = hot(prices.noise)
_COSTS = np.array([prices.cost(level) for level in range(prices.MAX_LEVEL + 1)], np.int32)

_NODE_BITS = wire.SOURCE.bits
_UNREACHED = 1 << 18
_CLOSED = _UNREACHED + 2
"""The label of a node that is in the tree, or that this join has looked beyond."""
_NONE = -1


class Growth(Record):
    source: int
    salt: int
    missing: int
    """A mask of the token's slots whose experts the tree has not reached."""
    members: int
    changes: int


class Grower(NamedTuple):
    """Arrays are by node, unless it says otherwise."""

    growth: list[Growth]
    levels: Any
    """[arcs]: those that all sources share."""
    used: Any
    """[arcs]: the levels that this source has added in this round."""
    label: Any
    via: Any
    depth: Any
    to_go: Any
    """[slot, node]"""
    least_to_go: Any
    holds: Any
    """A mask of the slots whose experts it holds."""
    touches: Any
    """The same, with the slots of its neighbours."""
    delivers: Any
    members: Any
    """[nodes]: ROOT, and then the arcs of the tree."""
    changes: Any
    """[change, (node, label, via, depth)]: what looking further has overwritten."""
    stack: Any


def make_grower(chart: Chart, slots: int) -> Grower:
    nodes, arcs = len(chart.guesses), len(chart.starts)

    def by_node(kind: type = np.int32) -> Any:
        return np.zeros(nodes, kind)

    return Grower(
        growth=Growth.array(1),
        levels=chart.starts.copy(),
        used=np.zeros(arcs, np.int32),
        label=by_node(),
        via=by_node(),
        depth=by_node(),
        to_go=np.zeros((slots, nodes), np.int32),
        least_to_go=by_node(),
        holds=by_node(np.int64),
        touches=by_node(np.int64),
        delivers=by_node(np.bool_),
        members=by_node(),
        changes=np.zeros((nodes + arcs, 4), np.int32),
        stack=by_node(),
    )


@hot
def _cost(chart: Chart, grower: Grower, arc: int) -> int:
    arcs, at = chart.arcs, np.uint32(arc)
    level = grower.levels[at] + grower.used[at]
    level += _noise(grower.growth[0].salt, arcs.tail[at], arcs.port[at])
    return int(_COSTS[np.uint32(min(level, prices.MAX_LEVEL))])


@hot
def _survey_holder(chart: Chart, grower: Grower, slot: int, goal: int) -> None:
    arcs, to_go, cheapest = chart.arcs, grower.to_go[slot], _UNREACHED
    # Two experts on one node are one destination, and so count once for its neighbours.
    touch = 0 if grower.holds[goal] else 1 << slot
    for arc in range(arcs.first[goal], arcs.first[goal + 1]):
        beside, cost = np.uint32(arcs.head[arc]), _cost(chart, grower, chart.opposites[arc])
        to_go[beside], cheapest = min(to_go[beside], cost), min(cheapest, cost)
        grower.touches[beside] |= touch
    guesses = chart.guesses[goal]
    for node in range(len(to_go)):
        guess = np.int32(cheapest + (np.int32(guesses[node]) << prices.GUESS_SHIFT))
        to_go[node] = min(to_go[node], guess if guesses[node] else np.int32(_UNREACHED))
    to_go[goal] = 0
    grower.holds[goal] |= 1 << slot
    grower.touches[goal] |= 1 << slot


@hot
def _survey(chart: Chart, demand: Demand, grower: Grower, row: int) -> None:
    """Finds the token's costs to go. An expert that the source holds needs none."""
    growth = grower.growth[0]
    for node in range(len(grower.label)):
        grower.label[node] = _UNREACHED
    for node in range(len(grower.label)):
        grower.holds[node] = grower.touches[node] = 0
    growth.missing = growth.members = 0
    for slot in range(demand.experts.shape[1]):
        expert, to_go = demand.experts[row, slot], grower.to_go[slot]
        if expert < 0:
            continue
        growth.missing |= 1 << slot
        holders = demand.holder[demand.first[expert] : demand.first[expert + 1]]
        for goal in holders:
            grower.holds[growth.source] |= int(goal == growth.source) << slot
        if grower.holds[growth.source] >> slot & 1:
            continue
        for node in range(len(to_go)):
            to_go[node] = _UNREACHED
        for goal in holders:
            _survey_holder(chart, grower, slot, goal)


@hot
def _note_change(grower: Grower, node: int) -> None:
    change = grower.changes[grower.growth[0].changes]
    change[0], change[1] = node, grower.label[node]
    change[2], change[3] = grower.via[node], grower.depth[node]
    grower.growth[0].changes += 1


@hot
def _offer(chart: Chart, grower: Grower, node: int, label: int, for_now: bool) -> None:
    """Labels the node's neighbours by way of it, where that is cheaper."""
    arcs, depth = chart.arcs, grower.depth[node] + 1
    caps = chart.depth_caps[grower.growth[0].source]
    for arc in range(arcs.first[node], arcs.first[node + 1]):
        head = np.uint32(arcs.head[np.uint32(arc)])
        total, held = min(label + _cost(chart, grower, arc), prices.MAX_LABEL), grower.label[head]
        better = (total < held) & (held != _CLOSED) & (depth <= caps[head])
        if for_now and better:
            _note_change(grower, int(head))
        grower.label[head] = total if better else held
        grower.via[head] = arc if better else grower.via[head]
        grower.depth[head] = depth if better else grower.depth[head]


@hot
def _gather_costs_to_go(grower: Grower) -> None:
    least, missing = grower.least_to_go, grower.growth[0].missing
    for node in range(len(least)):
        least[node] = prices.MAX_LABEL
    for slot in range(len(grower.to_go)):
        if missing >> slot & 1:
            to_go = grower.to_go[slot]
            for node in range(len(least)):
                least[node] = min(least[node], to_go[node])


@hot
def _best_node(grower: Grower) -> int:
    """A label counts half where the node would serve two missing experts."""
    best, missing = np.int32((1 << 31) - 1), grower.growth[0].missing
    for node in range(len(grower.label)):
        touches, label = grower.touches[node] & missing, grower.label[node]
        score = (label >> 1 if touches & touches - 1 else label) + grower.least_to_go[node]
        best = min(best, np.int32(score << _NODE_BITS | node))
    return int(best & (1 << _NODE_BITS) - 1)


@hot
def _link_to_goal(chart: Chart, grower: Grower, node: int) -> int:
    arcs, growth, best, cheapest = chart.arcs, grower.growth[0], _NONE, _UNREACHED
    for arc in range(arcs.first[node], arcs.first[node + 1]):
        head = arcs.head[arc]
        allowed = grower.depth[node] < chart.depth_caps[growth.source, head]
        if grower.holds[head] & growth.missing and allowed:
            cost = _cost(chart, grower, arc)
            if cost < cheapest:
                best, cheapest = arc, cost
    return best


@hot
def _find_path(chart: Chart, grower: Grower) -> int:
    """Leaves its links on the stack, the last first, and returns how many."""
    growth = grower.growth[0]
    _gather_costs_to_go(grower)
    growth.changes = 0
    while True:
        node = _best_node(grower)
        is_goal = grower.holds[node] & growth.missing
        last = int(grower.via[node]) if is_goal else _link_to_goal(chart, grower, node)
        if last != _NONE:
            break
        label = grower.label[node]
        _note_change(grower, node)
        grower.label[node] = _CLOSED
        _offer(chart, grower, node, label, True)
    # Only the tree's nodes have ROOT for `via`: their own links are kept in `members`.
    links = 0
    while last != ROOT:
        grower.stack[links] = last
        links, last = links + 1, int(grower.via[chart.arcs.tail[last]])
    for index in range(growth.changes - 1, -1, -1):
        change = grower.changes[index]
        node = change[0]
        grower.label[node], grower.via[node], grower.depth[node] = change[1], change[2], change[3]
    return links


@hot
def _join(chart: Chart, grower: Grower, arc: int) -> int:
    growth = grower.growth[0]
    node = growth.source if arc == ROOT else int(chart.arcs.head[arc])
    grower.depth[node] = 0 if arc == ROOT else grower.depth[chart.arcs.tail[arc]] + 1
    grower.label[node], grower.via[node] = _CLOSED, ROOT
    grower.delivers[node] = grower.holds[node] & growth.missing != 0
    grower.members[growth.members] = arc
    growth.members += 1
    _offer(chart, grower, node, 0, False)
    return node


@hot
def _serve(demand: Demand, grower: Grower, row: int, node: int, chosen: Any) -> None:
    served = grower.holds[node] & grower.growth[0].missing
    grower.growth[0].missing &= ~served
    for slot in range(len(chosen)):
        if served >> slot & 1:
            chosen[slot] = demand.first[demand.experts[row, slot]]
            while demand.holder[chosen[slot]] != node:
                chosen[slot] += 1


@step
def grow(chart: Chart, demand: Demand, grower: Grower, row: int, chosen: Any) -> None:
    """Leaves ROOT and the tree's arcs in `members`, and in `chosen` the holder for each slot."""
    _survey(chart, demand, grower, row)
    grower.stack[0], links = ROOT, 1
    while links:
        for index in range(links - 1, -1, -1):
            node = _join(chart, grower, grower.stack[index])
        _serve(demand, grower, row, node, chosen)
        links = _find_path(chart, grower) if grower.growth[0].missing else 0


@step
def write_tree(chart: Chart, grower: Grower, entries: Entries, count: int, row: int) -> int:
    """In preorder, by port. A token with no expert has no tree."""
    arcs, growth, stack = chart.arcs, grower.growth[0], grower.stack
    if growth.members == 1 and not grower.delivers[growth.source]:
        return count
    for arc in grower.members[1 : growth.members]:
        grower.via[arcs.head[arc]] = arc
    stack[0], size = growth.source, 1
    while size:
        node, size = stack[size - 1], size - 1
        via, depth = grower.via[node], grower.depth[node]
        count = put_entry(entries, count, row, via, depth, grower.delivers[node])
        for arc in range(arcs.first[node + 1] - 1, arcs.first[node] - 1, -1):
            head = arcs.head[arc]
            if (grower.label[head] == _CLOSED) & (grower.via[head] == arc):
                stack[size], size = head, size + 1
    return count
