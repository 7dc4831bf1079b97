"""The checker and the splitter, against a list of every tree that a header can hold."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from amaranth import Cat, Const, Mux, Value

from relayfab_hw.logic import delayed, named, one_hot_mux
from relayfab_hw.relay.parts.buffer import place_layout
from relayfab_hw.relay.parts.checker import Checker
from relayfab_hw.relay.parts.header import fixed_fields, get
from relayfab_hw.relay.parts.splitter import Splitter
from relayfab_hw.unit import join
from relayfab_model.spec import wire
from relayfab_synth.proofs.harness import Harness
from relayfab_synth.proofs.harnesses.packets import FLIT_BITS

_DEGREE, _PORTS, _ENTRY_BITS = 2, 3, 3
_VERDICT_CYCLES, _HEADER_CYCLES = 5, 3
"""From `fetched` to the verdict, and from `dequeuing` to `loading`."""

_Entries = tuple[int, ...]


class _Tree(NamedTuple):
    entries: _Entries
    children: tuple[_Entries, _Entries]


def _trees(nodes: int) -> Iterator[_Tree]:
    """Of exactly that size, in preorder. A leaf delivers to its host."""
    if not nodes:
        yield _Tree((), ((), ()))
    for size in range(nodes):
        for first, second, local in product(_trees(size), _trees(nodes - 1 - size), (0, 1)):
            if root := bool(first.entries) | bool(second.entries) << 1 | local << 2:
                entries = (root, *first.entries, *second.entries)
                yield _Tree(entries, (first.entries, second.entries))


def _packed(entries: _Entries) -> Value:
    return Cat(Const(entry, _ENTRY_BITS) for entry in entries)


def _look_up(h: Harness, header: Value, tree_nodes: int) -> tuple[Value, list[tuple[Value, Value]]]:
    """(That it holds a tree, each port's subtree as its size and its entries.)"""
    trees = [tree for nodes in range(1, tree_nodes + 1) for tree in _trees(nodes)]
    size, bits = get(header, wire.ENTRIES), header[wire.FIXED_BITS :]
    sized = [named(h.m, f"has_{nodes}", size == nodes) for nodes in range(tree_nodes + 1)]
    found = Cat(
        sized[len(entries)] & (bits[: len(entries) * _ENTRY_BITS] == _packed(entries))
        for entries, _ in trees
    )
    found = named(h.m, "found", found)
    subtrees: list[tuple[Value, Value]] = []
    for port in range(_DEGREE):
        cases: dict[_Entries, int] = {}
        for index, tree in enumerate(trees):
            cases[tree.children[port]] = cases.get(tree.children[port], 0) | 1 << index
        case = named(h.m, f"case_{port}", Cat((found & mask).any() for mask in cases.values()))
        sizes, packed = [Const(len(each)) for each in cases], [_packed(each) for each in cases]
        subtrees.append((one_hot_mux(case, sizes), one_hot_mux(case, packed)))
    return found.any(), [*subtrees, (Const(0), Const(0))]


def subtrees(*, tree_nodes: int, depth_limit: int, cell_flits: int) -> Harness:
    """Two links and a lane. The marked header is any bits at all, and so are those that come
    before and after it. Every port asks for any packet at any time.
    """
    shape = wire.HeaderShape(flit_bits=FLIT_BITS, degree=_DEGREE, tree_nodes=tree_nodes)
    layout = place_layout(_PORTS, 2)
    checker = Checker(shape, layout, lanes=1, depth_limit=depth_limit, cell_flits=cell_flits)
    splitter = Splitter(shape, layout, ports=_PORTS)
    h, fetched, verdict = Harness(checker, splitter), splitter.fetched, checker.verdict
    h.drive_freely(splitter, "waiting", "front", "far_cell")
    join(h.m, splitter, checker, ["verdict", "subtrees"])
    header, place = h.constant("header", shape.bits), h.constant("place", layout.size)
    enable, packet = h.constant("enable", _DEGREE), fetched.packet.as_value()
    marks = named(h.m, "marks", splitter.valid & (packet == place))
    marked = h.ever("marked", marks)
    h.m.d.comb += [
        packet.eq(h.within("any_packet", 0, 2 * _PORTS - 1)),
        fetched.sound.eq(1),
        fetched.header.eq(Mux(packet == place, header, h.free("other_header", shape.bits))),
        splitter.valid.eq(h.free("fetches") & ~(marked & (packet == place))),
        checker.valid.eq(splitter.valid),
        checker.counting.eq(fetched),
        checker.enable.eq(enable),
    ]

    is_tree, expected = _look_up(h, header, tree_nodes)
    root, depth = header[wire.FIXED_BITS :][:_PORTS], get(header, wire.DEPTH)
    length, children = get(header, wire.LENGTH), root[:_DEGREE]
    fit = (
        is_tree
        & (get(header, wire.EPOCH) == 0)
        & ((depth == 0) == (layout(place).buffer == _DEGREE))
        & (depth + children.any() <= depth_limit)
        & ((length >= 1) & (length <= cell_flits))
        & ((children & ~enable) == 0)
    )
    targets = named(h.m, "targets", Mux(fit, root, 0))
    judged = delayed(h.m, "judged", marks, _VERDICT_CYCLES)
    as_listed = (verdict.targets == targets) & ((verdict.stale | verdict.malformed) == ~fit)
    h.claim("order_targets", as_listed & (verdict.packet.as_value() == place), when=judged)

    admitted, cuts = h.ever("admitted", judged), []
    h.invariant("admitted_once_marked", marked, when=admitted)
    stored = h.probe(Splitter, "headers", shape.bits, at=place)
    h.invariant("header_stored", (stored == header) & (place < 2 * _PORTS), when=marked)
    bounds = h.probe(Splitter, "subtrees", checker.subtrees.shape(), at=place)
    for port, skipped in enumerate((Const(0), expected[0][0])):
        right = (bounds[port].skipped == skipped) & (bounds[port].entries == expected[port][0])
        h.invariant(f"subtree_stored_{port}", right, when=admitted & targets[port])
    for port, (size, entries) in enumerate(expected):
        starts = splitter.dequeuing[port] & (splitter.front[port] == place)
        cuts.append(delayed(h.m, f"cut_{port}", starts & admitted & targets[port], _HEADER_CYCLES))
        cell = delayed(h.m, f"cell_{port}", splitter.far_cell[port], _HEADER_CYCLES)
        fields = fixed_fields(header, entries=size, cell=cell, depth=depth + (port < _DEGREE))
        right = (splitter.loading == 1 << port) & (splitter.outgoing == Cat(fields, entries))
        h.claim(f"order_subtree_{port}", right, when=cuts[port])
    all_cut = Cat(h.ever(f"was_cut_{port}", cut) for port, cut in enumerate(cuts)).all()
    h.goal(all_cut & (get(header, wire.ENTRIES) == tree_nodes))
    return h
