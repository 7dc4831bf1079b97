"""Checks one header a cycle, and finds the ports that its packet goes to."""

from typing import Any

from relayfab_model.kernel.bits import has
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.control import NONE, Control
from relayfab_model.relay.parts.header import get
from relayfab_model.relay.parts.inlet import Inlets, header_of
from relayfab_model.relay.parts.ram import Ram
from relayfab_model.relay.parts.tree import entry_of, subtree_end
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import RelayParameters, lane_of

_lane_of = step(lane_of)
ANY_FORMAT = -1


class Verdict(Record):
    packet: int
    """NONE if there is none."""
    stale: int
    malformed: int
    targets: int
    """A mask of ports, which is empty if it is either."""


class Checker(Record):
    """Each stage holds a packet's id, or NONE."""

    degree: int
    lanes: int
    tree_nodes: int
    depth_limit: int
    cell_flits: int
    only_format: int
    held: int
    """The packets in all its stages."""
    counting: int
    summing: int
    comparing: int
    locating: int
    judging: int
    verdict: Verdict


def build_checker(
    checker: Checker, parameters: RelayParameters, *, cell_flits: int, only_format: int = ANY_FORMAT
) -> None:
    checker.degree = parameters.degree
    checker.lanes = parameters.lanes
    checker.tree_nodes = parameters.tree_nodes
    checker.depth_limit = parameters.depth_limit
    checker.cell_flits = cell_flits
    checker.only_format = only_format
    checker.counting = checker.summing = checker.comparing = checker.locating = NONE
    checker.judging = checker.verdict.packet = NONE


@step
def _well_formed(checker: Checker, flits: Any, header: int, port: int) -> bool:
    entries = get(flits, header, wire.ENTRIES)
    depth = get(flits, header, wire.DEPTH)
    return (
        entries <= checker.tree_nodes
        and subtree_end(flits, header, checker.degree, 0, entries) == entries
        and (depth == 0) == (port >= checker.degree)
        and depth + (entries > 1) <= checker.depth_limit
        and 1 <= get(flits, header, wire.LENGTH) <= checker.cell_flits
        and checker.only_format in (ANY_FORMAT, get(flits, header, wire.FORMAT))
    )


@step
def _judge(checker: Checker, inlets: Inlets, control: Control, ram: Ram) -> None:
    packet, verdict, degree = checker.judging, checker.verdict, checker.degree
    header, port = header_of(inlets, ram, packet), packet // inlets.cells
    root = entry_of(ram.flits, header, degree, 0)
    children = root & (1 << degree) - 1
    verdict.stale = get(ram.flits, header, wire.EPOCH) != control.epoch
    verdict.malformed = not verdict.stale and not (
        ram.tables[inlets.sound + packet] != 0
        and _well_formed(checker, ram.flits, header, port)
        and children & ~control.enable == 0
    )
    lane = has(root, degree) << degree + _lane_of(port, degree, checker.lanes)
    verdict.targets = 0 if verdict.stale | verdict.malformed else children | lane


@hot
def step_checker(
    checker: Checker, inlets: Inlets, control: Control, ram: Ram, fetched: int
) -> None:
    """Call it once this cycle's `verdict` has been acted on."""
    verdict = checker.verdict
    if checker.held == 0 and fetched == NONE:
        return
    if verdict.packet != NONE:
        control.stale += verdict.stale
        control.malformed += verdict.malformed
    checker.held += int(fetched != NONE) - int(verdict.packet != NONE)
    verdict.packet = checker.judging
    if checker.judging != NONE:
        _judge(checker, inlets, control, ram)
    checker.judging = checker.locating
    checker.locating = checker.comparing
    checker.comparing = checker.summing
    checker.summing = checker.counting
    checker.counting = fetched
