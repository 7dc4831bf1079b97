"""Makes a header of a tree, and finds the replicas that it reaches."""

from relayfab_model.builder.grower import Grower
from relayfab_model.builder.tables import HOLDER, Tables, read
from relayfab_model.kernel.bits import has, population
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.header import clear, entry_field, get, put
from relayfab_model.relay.parts.ram import Ram, RamPlan
from relayfab_model.spec import tree_builder as spec
from relayfab_model.spec import wire

_NO_PATH, _LARGE_TREE = int(spec.Fault.NO_PATH), int(spec.Fault.LARGE_TREE)


class Finisher(Record):
    tree_nodes: int
    header_words: int
    header: int
    replicas: int
    """Addresses in `Ram.flits`."""
    sizes: int
    places: int
    """Addresses of a word for each node: the nodes from it down, and its entry in the header."""

    is_busy: int
    left: int
    number: int


def build_finisher(unit: Finisher, plan: RamPlan, most: spec.BuilderParameters) -> None:
    unit.tree_nodes, unit.header_words = most.tree_nodes, -(-most.header_bits // 16)
    unit.header, unit.replicas = plan.words(unit.header_words), plan.words(most.max_pairs)
    unit.sizes, unit.places = plan.table(most.nodes), plan.table(most.nodes)


@hot
def offers_tree(unit: Finisher) -> bool:
    return unit.is_busy != 0 and not unit.left


@hot
def step_finisher(unit: Finisher, ready: int, tokens: int) -> None:
    if unit.left:
        unit.left -= 1
    elif unit.is_busy and ready:
        unit.is_busy, unit.number = 0, (unit.number + 1) % tokens


@step
def _set_bit(unit: Finisher, tables: Tables, ram: Ram, node: int, bit: int) -> None:
    entry = entry_field(int(ram.tables[unit.places + node]), tables.degree + 1)
    put(ram.flits, unit.header, entry, get(ram.flits, unit.header, entry) | 1 << bit)


@step
def _put_preorder(unit: Finisher, grower: Grower, tables: Tables, ram: Ram) -> None:
    """A node follows its parent, and all the nodes below its elder siblings."""
    words, branches, heads = ram.tables, grower.branches, grower.links.heads
    for node in range(tables.nodes):
        words[unit.sizes + node] = 1
    for back in range(grower.branch_count):
        link = words[branches + grower.branch_count - 1 - back]
        words[unit.sizes + link // tables.degree] += words[unit.sizes + words[heads + link]]
    words[unit.places + tables.position] = 0
    for branch in range(grower.branch_count):
        link = int(words[branches + branch])
        tail, port = divmod(link, tables.degree)
        place = int(words[unit.places + tail]) + 1
        for other in range(grower.branch_count):
            if link - port <= words[branches + other] < link:
                place += int(words[unit.sizes + words[heads + words[branches + other]]])
        words[unit.places + words[heads + link]] = place
        _set_bit(unit, tables, ram, tail, port)


@step
def take_tree(unit: Finisher, grower: Grower, tables: Tables, ram: Ram, source: int) -> int:
    """After `step_finisher`. Returns its faults. It reads each slot's holders up to its server."""
    words, faults = ram.tables, _NO_PATH if grower.missing else 0
    if grower.branch_count >= unit.tree_nodes:
        faults |= _LARGE_TREE
    slots = 0 if faults else grower.slots
    unit.is_busy = unit.left = 1
    clear(ram.flits, unit.header, unit.header_words)
    put(ram.flits, unit.header, wire.SOURCE, source)
    put(ram.flits, unit.header, wire.TOKEN, unit.number)
    if slots:
        put(ram.flits, unit.header, wire.ENTRIES, grower.branch_count + 1)
        put(ram.flits, unit.header, wire.PAIRS, population(slots))
        _put_preorder(unit, grower, tables, ram)
    for slot in range(tables.slots):
        replica = spec.EMPTY_SLOT
        if has(slots, slot):
            server, first = int(words[grower.servers + slot]), int(words[grower.firsts + slot])
            _set_bit(unit, tables, ram, server, tables.degree)
            for row in range(first, first + int(words[grower.counts + slot])):
                unit.left += 1
                if read(tables, words, HOLDER, row, 0, spec.HOLDER_NODE) == server:
                    replica = read(tables, words, HOLDER, row, 0, spec.HOLDER_REPLICA)
                    break
        ram.flits[unit.replicas + slot] = replica
    return faults
