"""Grows one token's tree at once, and counts the cycles that each step takes."""

from typing import Any

from relayfab_model.builder.holders import Holders
from relayfab_model.builder.priced_links import NONE, PricedLinks, build_links, cost_of
from relayfab_model.builder.tables import DEPTH_CAP, GUESS, HOLDER, INWARD, Tables, read
from relayfab_model.kernel.bits import has
from relayfab_model.kernel.jit import step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.ram import RamPlan
from relayfab_model.spec import prices
from relayfab_model.spec import tree_builder as spec
from relayfab_model.spec.wire import Field

_ROOT_CYCLES = 3
"""To read the source's links, weigh them and offer them."""
_STEP_CYCLES = 4
"""To score the nodes, pick the best, weigh its links and offer them."""
_CAP = Field(0, 8)
_UNREACHED = prices.MAX_LABEL + 1


class Labels(Record):
    """Each field is the address of a word for each node."""

    costs: int
    depths: int
    vias: int
    """The place of the link that reaches it."""
    closed: int


class Grower(Record):
    links: PricedLinks
    kept: Labels
    """What the tree's nodes offer. Those are the ones that are closed."""
    labels: Labels
    """Also what the nodes that it has looked beyond offer."""
    to_go: int
    touches: int
    """By node and slot. The cost to go is 0 at a holder, and nowhere else."""
    branches: int
    """The places of the tree's links, each after the link into its tail."""
    firsts: int
    counts: int
    servers: int
    """By slot: its rows of holders, and the node that serves it."""

    left: int
    """The cycles until it waits again."""
    is_grown: int
    """It has a tree that the finisher has yet to take."""
    branch_count: int
    slots: int
    missing: int
    """Masks of the slots in use, and of those that the tree does not serve yet."""


def build_grower(unit: Grower, plan: RamPlan, most: spec.BuilderParameters) -> None:
    build_links(unit.links, plan, most.nodes * most.degree)
    for each in (unit.kept, unit.labels):
        each.costs, each.depths, each.vias, each.closed = (plan.table(most.nodes) for _ in range(4))
    unit.to_go, unit.touches = (plan.table(most.nodes * most.max_pairs) for _ in range(2))
    unit.branches = plan.table(most.nodes)
    unit.firsts, unit.counts, unit.servers = (plan.table(most.max_pairs) for _ in range(3))


@step
def _held(unit: Grower, tables: Tables, words: Any, node: int) -> int:
    """The mask of the missing slots that it holds."""
    held = 0
    for slot in range(tables.slots):
        if not words[unit.to_go + node * tables.slots + slot]:
            held |= 1 << slot
    return held & unit.missing


@step
def _survey(unit: Grower, tables: Tables, words: Any, slot: int, goal: int) -> None:
    slots, to_go, touches = tables.slots, unit.to_go + slot, unit.touches + slot
    is_new, cheapest = not _held(unit, tables, words, goal), _UNREACHED
    for bank in range(tables.degree):
        tail = read(tables, words, INWARD, goal, bank, spec.LINK_END)
        port = read(tables, words, INWARD, goal, bank, spec.LINK_PORT)
        is_up = read(tables, words, INWARD, goal, bank, spec.LINK_UP)
        if is_up and tail < tables.nodes and port < tables.degree:
            cost = cost_of(unit.links, words, tail * tables.degree + port)
            cheapest = min(cheapest, cost)
            words[to_go + tail * slots] = min(words[to_go + tail * slots], cost)
            words[touches + tail * slots] |= is_new
    for node in range(tables.nodes):
        word, byte = divmod(node, spec.GUESSES_A_WORD)
        guess = read(
            tables, words, GUESS, goal, word, Field(byte * spec.GUESS_BITS, spec.GUESS_BITS)
        )
        if guess:
            from_afar = cheapest % _UNREACHED + (guess << prices.GUESS_SHIFT)
            words[to_go + node * slots] = min(words[to_go + node * slots], from_afar)
    words[to_go + goal * slots], words[touches + goal * slots] = 0, 1


@step
def _head(unit: Grower, tables: Tables, words: Any, place: int, depth: int) -> int:
    """Of a link out of a node so deep. It is `NONE` if the head may not be deeper."""
    head = int(words[unit.links.heads + place])
    return head if head != NONE and depth < read(tables, words, DEPTH_CAP, head, 0, _CAP) else NONE


@step
def _offer(unit: Grower, tables: Tables, words: Any, labels: Labels, node: int, base: int) -> None:
    depth = int(words[labels.depths + node])
    words[labels.closed + node] = 1
    for place in range(node * tables.degree, (node + 1) * tables.degree):
        head = _head(unit, tables, words, place, depth)
        if head != NONE and not words[labels.closed + head]:
            cost = min(base + cost_of(unit.links, words, place), prices.MAX_LABEL)
            if cost < words[labels.costs + head]:
                words[labels.costs + head], words[labels.depths + head] = cost, depth + 1
                words[labels.vias + head] = place


@step
def _join(unit: Grower, tables: Tables, words: Any, node: int, depth: int) -> None:
    words[unit.kept.depths + node] = depth
    _offer(unit, tables, words, unit.kept, node, 0)
    served = _held(unit, tables, words, node)
    for slot in range(tables.slots):
        if has(served, slot):
            words[unit.servers + slot] = node
    unit.missing &= ~served


@step
def _best(unit: Grower, tables: Tables, words: Any) -> int:
    """The open node of the least score, or `NONE`."""
    labels, best, least = unit.labels, NONE, 2 * _UNREACHED
    for node in range(tables.nodes):
        cost, nearest, touched = int(words[labels.costs + node]), prices.MAX_LABEL, 0
        if cost == _UNREACHED or words[labels.closed + node]:
            continue
        for slot in range(tables.slots):
            if has(unit.missing, slot):
                nearest = min(nearest, int(words[unit.to_go + node * tables.slots + slot]))
                touched += int(words[unit.touches + node * tables.slots + slot])
        score = (cost >> 1 if touched > 1 else cost) + nearest
        if score < least:
            best, least = node, score
    return best


@step
def _onward(unit: Grower, tables: Tables, words: Any, node: int) -> int:
    """The cheapest link from it to a holder of a missing slot, or `NONE`."""
    onward, least = NONE, _UNREACHED
    for place in range(node * tables.degree, (node + 1) * tables.degree):
        head = _head(unit, tables, words, place, int(words[unit.labels.depths + node]))
        if head != NONE and _held(unit, tables, words, head):
            cost = cost_of(unit.links, words, place)
            if cost < least:
                onward, least = place, cost
    return onward


@step
def _trace(unit: Grower, tables: Tables, words: Any, node: int) -> int:
    """Adds the links from the tree to the node to the branches. Returns their number."""
    links = int(words[unit.labels.depths + node])
    root = node
    while not words[unit.kept.closed + root]:
        root = int(words[unit.labels.vias + root]) // tables.degree
    links -= int(words[unit.kept.depths + root])
    for back in range(links):
        place = int(words[unit.labels.vias + node])
        words[unit.branches + unit.branch_count + links - 1 - back] = place
        node = place // tables.degree
    unit.branch_count += links
    return links


@step
def _search(unit: Grower, tables: Tables, words: Any) -> None:
    """Adds the links of the next join to the branches: none, if the tables give no way."""
    labels, kept, has_looked = unit.labels, unit.kept, False
    for node in range(tables.nodes):
        words[labels.costs + node] = words[kept.costs + node]
        words[labels.depths + node] = words[kept.depths + node]
        words[labels.vias + node] = words[kept.vias + node]
        words[labels.closed + node] = words[kept.closed + node]
    while True:
        node = _best(unit, tables, words)
        if node == NONE:
            unit.left += _STEP_CYCLES - 1
            return
        unit.left += _STEP_CYCLES
        is_goal = _held(unit, tables, words, node) != 0
        onward = NONE if is_goal else _onward(unit, tables, words, node)
        if is_goal or onward != NONE:
            break
        _offer(unit, tables, words, labels, node, int(words[labels.costs + node]))
        has_looked = True
    links = _trace(unit, tables, words, node)
    if has_looked:  # each link takes a cycle to trace back, and one to join
        unit.left += 2 * links + 1
    if not is_goal:
        words[unit.branches + unit.branch_count] = onward
        unit.branch_count += 1
        unit.left += 1


@step
def grow(unit: Grower, tables: Tables, words: Any, holders: Holders, slack: int) -> None:
    """In the cycle in which it takes the token's first holder."""
    source, surveyed = tables.position, 0
    for node in range(max(tables.nodes, source + 1)):
        words[unit.kept.costs + node], words[unit.kept.closed + node] = _UNREACHED, 0
        for at in range(node * tables.slots, (node + 1) * tables.slots):
            words[unit.to_go + at], words[unit.touches + at] = prices.MAX_LABEL, 0
    unit.missing = unit.branch_count = 0
    for slot in range(tables.slots):
        first, count = int(words[holders.firsts + slot]), int(words[holders.counts + slot])
        words[unit.firsts + slot], words[unit.counts + slot] = first, count
        surveyed += count
        for row in range(first, first + count):
            unit.missing |= 1 << slot
            goal = read(tables, words, HOLDER, row, 0, spec.HOLDER_NODE)
            if goal < tables.nodes:
                _survey(unit, tables, words, slot, goal)
    unit.slots, unit.is_grown, unit.left = unit.missing, 1, max(1, surveyed) + _ROOT_CYCLES - 1
    # The root starts as deep as leaves only the batch's slack.
    _join(
        unit, tables, words, source, max(0, read(tables, words, DEPTH_CAP, source, 0, _CAP) - slack)
    )
    while unit.missing:
        joined = unit.branch_count
        _search(unit, tables, words)
        if joined == unit.branch_count:
            return
        for branch in range(joined, unit.branch_count):
            place = int(words[unit.branches + branch])
            depth = int(words[unit.kept.depths + place // tables.degree]) + 1
            _join(unit, tables, words, int(words[unit.links.heads + place]), depth)
