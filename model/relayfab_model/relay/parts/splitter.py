"""Serves one port a cycle: cuts out of a stored header the one that leaves by that port."""

from relayfab_model.kernel.bits import next_in_turn, population
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.control import NONE
from relayfab_model.relay.parts.header import copy_fixed, entry_field, get, header_flits, put
from relayfab_model.relay.parts.inlet import Inlets, header_of
from relayfab_model.relay.parts.ram import Ram
from relayfab_model.relay.parts.tree import entry_of, subtree_end
from relayfab_model.spec import wire


class Copy(Record):
    port: int
    """NONE if there is none."""
    packet: int
    far_cell: int


class Splitter(Record):
    """Its owner fills in the copy that is `dequeuing`, and takes the one that is `loading`."""

    wanting: int
    """Ports that may be chosen in this cycle."""
    serving: int
    """Ports with a copy in one of the stages."""
    previous: int
    dequeuing: Copy
    selecting: Copy
    shifting: Copy
    loading: Copy


def build_splitter(splitter: Splitter) -> None:
    for copy in (splitter.dequeuing, splitter.selecting, splitter.shifting, splitter.loading):
        copy.port = NONE


@hot
def choice(splitter: Splitter) -> int:
    """The port that is chosen in this cycle, or NONE."""
    return next_in_turn(splitter.wanting, splitter.previous) if splitter.wanting else NONE


@step
def split(inlets: Inlets, ram: Ram, copy: Copy, to: int) -> int:
    """Write the header that leaves by the copy's port, and return its flits."""
    flits, degree, port = ram.flits, inlets.degree, copy.port
    header, start, end = header_of(inlets, ram, copy.packet), 1, 1
    if port < degree:
        entries = get(flits, header, wire.ENTRIES)
        for _ in range(population(entry_of(flits, header, degree, 0) & (2 << port) - 1)):
            start = end
            end = subtree_end(flits, header, degree, start, entries)
    length = header_flits(end - start, degree + 1, ram.flit_words)
    copy_fixed(flits, to, header, length * ram.flit_words, copy.far_cell)
    put(flits, to, wire.ENTRIES, end - start)
    put(flits, to, wire.DEPTH, get(flits, header, wire.DEPTH) + (port < degree))
    for index in range(start, end):
        entry = entry_of(flits, header, degree, index)
        put(flits, to, entry_field(index - start, degree + 1), entry)
    return length


@hot
def _move(to: Copy, copy: Copy) -> None:
    to.port, to.packet, to.far_cell = copy.port, copy.packet, copy.far_cell


@hot
def step_splitter(splitter: Splitter, waiting: int) -> None:
    """`waiting`: the ports that had a packet, and room for its header, when the cycle began."""
    chosen = choice(splitter)
    if chosen != NONE:
        splitter.previous = chosen
        splitter.serving |= 1 << chosen
    splitter.wanting = waiting & ~splitter.serving
    if splitter.loading.port != NONE:
        splitter.serving &= ~(1 << splitter.loading.port)
    _move(splitter.loading, splitter.shifting)
    _move(splitter.shifting, splitter.selecting)
    _move(splitter.selecting, splitter.dequeuing)
    splitter.dequeuing.port = chosen
