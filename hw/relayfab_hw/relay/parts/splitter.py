"""Checks a header that carries a tree, and cuts out the header for each child."""

from amaranth import Cat, Const, Module, Mux, Value
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import index_bits, lowest, named, select, total
from relayfab_hw.relay.parts.header import fixed_fields, get
from relayfab_hw.unit import Unit
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import lane_of


def _running_sums(m: Module, values: list[Value], bits: int) -> list[Value]:
    sums, span = list(values), 1
    while span < len(sums):
        for index in range(len(sums)):
            if index & span:
                before = sums[index // span * span - 1]
                sums[index] = named(m, f"sum_{span}_{index}", (sums[index] + before)[:bits])
        span *= 2
    return sums


class Splitter(Unit):
    """Combinational. For a header that came in by `entered`, and a packet that leaves by `leaves`.

    `outgoing` means something only if the header is neither `stale` nor `malformed`.
    """

    clocked = False

    def __init__(
        self,
        shape: wire.HeaderShape,
        *,
        lanes: int,
        depth_limit: int,
        cell_flits: int,
        only_format: int | None = None,
    ) -> None:
        self._shape, self._lanes, self._depth_limit = shape, lanes, depth_limit
        self._cell_flits, self._only_format = cell_flits, only_format
        ports = shape.degree + lanes
        super().__init__(
            {
                "header": In(shape.bits),
                "entered": In(index_bits(ports)),
                "sound": In(1),
                "epoch": In(wire.EPOCH.bits),
                "enable": In(shape.degree),
                "stale": Out(1),
                "malformed": Out(1),
                "targets": Out(ports),
                "leaves": In(index_bits(ports)),
                "far_cell": In(wire.CELL.bits),
                "outgoing": Out(shape.bits),
            }
        )

    def build(self, m: Module) -> None:
        shape, header = self._shape, self.header
        degree, size = shape.degree, shape.entry_bits
        tree = named(m, "tree", header[wire.FIXED_BITS :])
        entries = [
            named(m, f"entry_{n}", tree.word_select(n, size)) for n in range(shape.tree_nodes)
        ]
        children, local = entries[0][:degree], entries[0][degree]
        count, depth = get(header, wire.ENTRIES), get(header, wire.DEPTH)

        # After entry i, the children named so far less i are the subtrees yet to be visited.
        bits = (shape.tree_nodes * degree).bit_length() + 1
        fanouts = [named(m, f"fanout_{n}", total(e[:degree])) for n, e in enumerate(entries)]
        unvisited = [
            named(m, f"unvisited_{index}", (Cat(seen, Const(0, bits))[:bits] - index)[:bits])
            for index, seen in enumerate(_running_sums(m, fanouts, bits))
        ]

        closes = named(m, "closes", Cat(left == 0 for left in unvisited))
        empty = named(m, "empty", Cat(entry == 0 for entry in entries))
        end = lowest(m, "tree_end", closes)
        length = get(header, wire.LENGTH)
        well_formed = (
            closes.any()
            & (count == end + 1)
            & (~empty.any() | (lowest(m, "first_empty", empty) > end))
            & ((depth == 0) == (self.entered >= degree))
            & (depth + children.any() <= self._depth_limit)
            & length.any()
            & (length <= self._cell_flits)
        )
        if self._only_format is not None:
            well_formed &= get(header, wire.FORMAT) == self._only_format
        lanes = [lane_of(port, degree, self._lanes) for port in range(len(self.targets))]
        lane = select(self.entered, [Const(1 << lane, self._lanes) for lane in lanes])
        m.d.comb += [
            self.stale.eq(get(header, wire.EPOCH) != self.epoch),
            self.malformed.eq(
                ~self.stale & ~(self.sound & well_formed & ((children & ~self.enable) == 0))
            ),
            self.targets.eq(Cat(children, Mux(local, lane, 0))),
        ]

        # A child's subtree ends where only its later siblings are left to visit.
        later = named(m, "later_siblings", total(named(m, "later", children >> self.leaves >> 1)))
        with_it = named(m, "with_child", later + 1)
        before = lowest(m, "before_subtree", Cat(left == with_it for left in unvisited))
        last = lowest(m, "subtree_end", Cat(left == later for left in unvisited))
        to_link = named(m, "to_link", self.leaves < degree)
        kept = named(m, "subtree_entries", Mux(to_link, (last - before)[: len(last)], 0))
        subtree: Value = tree[size:]
        for digit, bit in enumerate(before):
            subtree = named(m, f"shifted_{digit}", Mux(bit, subtree[size << digit :], subtree))
        m.d.comb += self.outgoing.eq(
            Cat(
                fixed_fields(header, entries=kept, cell=self.far_cell, depth=depth + to_link),
                (
                    Mux(n < kept, subtree.word_select(n, size), 0)
                    for n in range(shape.tree_nodes - 1)
                ),
            )
        )
