"""Checks a header that carries a tree, and cuts out the header for each child."""

from typing import Any

from relayfab_model.kernel.bits import has, population
from relayfab_model.kernel.jit import step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.header import copy_fixed, entry_field, get, header_flits, put
from relayfab_model.relay.parts.ram import Ram
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import RelayParameters, lane_of

_lane_of = step(lane_of)
ANY_FORMAT = -1


class Splitter(Record):
    degree: int
    lanes: int
    tree_nodes: int
    depth_limit: int
    cell_flits: int
    only_format: int


class Control(Record):
    """A relay's control inputs, and its counts of dropped packets."""

    epoch: int
    enable: int
    credit_reset: int
    judged_epoch: int
    judged_enable: int
    """The two as a splitter sees them: if it is pipelined, a cycle late."""
    stale: int
    malformed: int


def build_splitter(
    splitter: Splitter,
    parameters: RelayParameters,
    *,
    cell_flits: int,
    only_format: int = ANY_FORMAT,
) -> None:
    splitter.degree = parameters.degree
    splitter.lanes = parameters.lanes
    splitter.tree_nodes = parameters.tree_nodes
    splitter.depth_limit = parameters.depth_limit
    splitter.cell_flits = cell_flits
    splitter.only_format = only_format


@step
def _entry(splitter: Splitter, flits: Any, header: int, index: int) -> int:
    return get(flits, header, entry_field(index, splitter.degree + 1))


@step
def _subtree_end(splitter: Splitter, flits: Any, header: int, start: int, end: int) -> int:
    """One past the subtree that begins at entry `start`, or -1 if it has not closed by `end`."""
    unvisited = 1
    for index in range(start, end):
        entry = _entry(splitter, flits, header, index)
        if entry == 0:
            return -1
        unvisited += population(entry & (1 << splitter.degree) - 1) - 1
        if unvisited == 0:
            return index + 1
    return -1


@step
def well_formed(splitter: Splitter, flits: Any, header: int, port: int) -> bool:
    """The checks whose answer cannot change while a header waits."""
    entries = get(flits, header, wire.ENTRIES)
    depth = get(flits, header, wire.DEPTH)
    return (
        entries <= splitter.tree_nodes
        and _subtree_end(splitter, flits, header, 0, entries) == entries
        and (depth == 0) == (port >= splitter.degree)
        and depth + (entries > 1) <= splitter.depth_limit
        and 1 <= get(flits, header, wire.LENGTH) <= splitter.cell_flits
        and splitter.only_format in (ANY_FORMAT, get(flits, header, wire.FORMAT))
    )


@step
def targets(splitter: Splitter, flits: Any, header: int, port: int) -> int:
    """The ports that a packet from `port` goes to: its children, and a lane if it is local."""
    root = _entry(splitter, flits, header, 0)
    lane = splitter.degree + _lane_of(port, splitter.degree, splitter.lanes)
    return root & (1 << splitter.degree) - 1 | has(root, splitter.degree) << lane


@step
def admit(splitter: Splitter, control: Control, flits: Any, header: int, sound: int) -> bool:
    """Whether a header may go on now. If not, count it."""
    children = _entry(splitter, flits, header, 0) & (1 << splitter.degree) - 1
    if get(flits, header, wire.EPOCH) != control.judged_epoch:
        control.stale += 1
        return False
    if not sound or children & ~control.judged_enable:
        control.malformed += 1
        return False
    return True


@step
def split(splitter: Splitter, ram: Ram, to: int, header: int, port: int, cell: int) -> int:
    """Write the header that leaves by `port`, naming `cell`, and return its flits."""
    flits, entry_bits = ram.flits, splitter.degree + 1
    start = end = 1
    if port < splitter.degree:
        entries = get(flits, header, wire.ENTRIES)
        for _ in range(population(_entry(splitter, flits, header, 0) & (2 << port) - 1)):
            start = end
            end = _subtree_end(splitter, flits, header, start, entries)
    length = header_flits(end - start, entry_bits, ram.flit_words)
    copy_fixed(flits, to, header, length * ram.flit_words, cell)
    put(flits, to, wire.ENTRIES, end - start)
    put(flits, to, wire.DEPTH, get(flits, header, wire.DEPTH) + (port < splitter.degree))
    for index in range(start, end):
        put(
            flits,
            to,
            entry_field(index - start, entry_bits),
            _entry(splitter, flits, header, index),
        )
    return length
