"""Edge-list files: a link a line, as `u v`, then its latency and rate if it has its own."""

import re
from collections import Counter
from pathlib import Path

from relayfab_model.cells import whole_number, without_comment
from relayfab_model.files import read_text, write_text
from relayfab_model.spec.errors import InputError, warn
from relayfab_model.topology import units
from relayfab_model.topology.graph import Edge, Topology

FORMAT_VERSION = 1

_HEADINGS = [{"source", "target"}, {"u", "v"}, {"from", "to"}, {"src", "dst"}, {"node1", "node2"}]
_HEADING_WITHIN_ROWS = 10


def read_edge_list(path: Path) -> tuple[list[str], list[Edge]]:
    """The nodes' names, in the order that numbers them, and the edges."""
    text = read_text(path)
    if text.lstrip().startswith(("{", "[", "<")):
        raise InputError(f"{path} is JSON or XML; a topology file is an edge list, `u v` a line")
    rows = [
        (number, cells)
        for number, line in enumerate(text.split("\n"), 1)
        if (cells := [cell.strip("\"'") for cell in re.findall(r"[^\s,;]+", without_comment(line))])
    ]
    rows = _below_heading(rows)
    if not rows:
        raise InputError(f"{path} has no links")

    labelled = []
    for number, cells in rows:
        try:
            labelled.append(_parse(cells))
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    names = sorted({name for u, v, _, _ in labelled for name in (u, v)}, key=_natural_order)
    _check_numbering(path, names)
    index = {name: node for node, name in enumerate(names)}
    edges = [Edge(index[u], index[v], latency, rate) for u, v, latency, rate in labelled]
    return names, _without_mirrors(path, edges)


def write_edge_list(path: Path, topology: Topology) -> None:
    """The links that carry traffic, by node number."""
    arcs = topology.arcs
    lines = [f"{u} {v}\n" for u, v in zip(arcs.tail, arcs.head, strict=True) if u < v]
    write_text(path, f"# relayfab edge list, format version {FORMAT_VERSION}\n" + "".join(lines))


def _below_heading(rows: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """`source,target`, or any words above numbers, head the table, unless they name nodes."""
    top = [cells[:2] for _, cells in rows[: _HEADING_WITHIN_ROWS + 1]]
    numeric = [[whole_number(cell) is not None for cell in cells] for cells in top]
    for index, words in enumerate(top[:_HEADING_WITHIN_ROWS]):
        above_numbers = numeric[index : index + 2] == [[False, False], [True, True]]
        if above_numbers or {word.lower() for word in words} in _HEADINGS:
            below = rows[index + 1 :]
            if not any(cell in words for _, cells in below for cell in cells[:2]):
                return below
    return rows


def _parse(cells: list[str]) -> tuple[str, str, float | None, float | None]:
    if len(cells) < 2:
        raise InputError(f"a link needs two nodes, and this has only {cells[0]!r}")
    u, v = (cell if (number := whole_number(cell)) is None else str(number) for cell in cells[:2])
    if u == v:
        raise InputError(f"a link joins node {u} to itself")
    latency = rate = None
    for cell in re.sub(r"(?<=\d) (?=[a-zA-Zµ])", "", " ".join(cells[2:])).split():
        if units.is_latency(cell):
            latency = units.latency_ns(cell)
        elif units.is_rate(cell):
            rate = units.gbits_per_s(cell)
        elif cell != "{}":  # what NetworkX writes for an edge with no data
            raise InputError(
                f"after the two nodes, {cell!r} is neither a latency (200ns) nor a rate (100Gb/s)"
            )
    return u, v, latency, rate


def _natural_order(name: str) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]{1,18})", name)
    return [int(piece) if odd % 2 else piece for odd, piece in enumerate(pieces)], name


def _check_numbering(path: Path, names: list[str]) -> None:
    words = [name for name in names if whole_number(name) is None]
    if 0 < len(words) < len(names):
        warn(f"{path} names some nodes by number and some not, such as {words[0]!r}")
    if words:
        return
    first = int(names[0])
    for node, name in enumerate(names, first):
        if int(name) != node:
            raise InputError(
                f"{path}: the topology is not connected: no link reaches node {node}, "
                f"so no path joins it and node {first}"
            )
    if first:
        warn(f"{path} numbers its nodes from {first}; ranks and results number them from 0")


def _without_mirrors(path: Path, edges: list[Edge]) -> list[Edge]:
    """A repeated line is a parallel link, unless the file lists every link from both its ends."""
    if Counter(edges) == Counter(edge._replace(u=edge.v, v=edge.u) for edge in edges):
        warn(f"{path} lists every link in both directions; each pair is taken as one link")
        return [edge for edge in edges if edge.u < edge.v]
    return edges
