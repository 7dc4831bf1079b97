"""Keeps a growing tree in the order of the wire."""

from amaranth import Cat, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import above_lowest, named, one_hot
from relayfab_hw.routing.parts.sizes import Sizes
from relayfab_hw.routing.parts.stepping import SteppedUnit, Stepper


class Preorder(SteppedUnit):
    """Each `member` is put in its place in one cycle. A member without a `branch` starts a tree.

    `size` goes on counting when the list is full.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(
            sizes,
            {
                "member": In(sizes.member),
                "branch": In(sizes.branch),
                "entries": Out(sizes.entries),
                "size": Out(sizes.nodes),
            },
        )

    def build_step(self, m: Stepper) -> None:
        sizes, most, member, branch = self._sizes, self._sizes.most, self.member, self.branch
        # `rank` falls with depth, so that one comparison finds the end of the elder siblings.
        ranked = {"node": sizes.node, "rank": sizes.port + sizes.depth}
        layout = data.StructLayout({**ranked, "children": most.degree, "delivers": 1})
        places = [
            Signal(layout, name=f"place_{index}", reset_less=True)
            for index in range(min(most.tree_nodes, most.nodes))
        ]
        new, unused = Signal(layout), layout.const({"rank": (1 << ranked["rank"]) - 1})
        m.d.comb += [
            new.node.eq(member.node),
            new.rank.eq(Cat(Mux(branch.valid, branch.port, 0), ~member.depth)),
            new.delivers.eq(member.serves),
        ]
        is_parent = m.cut("is_parent", Cat(each.node == branch.tail for each in places))
        after = m.cut("after", above_lowest(m, "above_parent", is_parent))
        is_later = m.cut("is_later", Cat(each.rank > new.rank for each in places))
        stops = m.cut("stops", after & is_later)
        moves = m.cut("moves", above_lowest(m, "above_stop", stops))
        child = named(m, "child", one_hot(branch.valid, branch.port, most.degree))
        with m.If(branch.valid):
            m.d.sync += self.size.eq(self.size + 1)
            for index, place in enumerate(places):
                with m.If(moves[index]):
                    m.d.sync += place.eq(places[index - 1])
                with m.Elif(stops[index]):
                    m.d.sync += place.eq(new)
                with m.Elif(is_parent[index] & ~after[index]):
                    m.d.sync += place.children.eq(place.children | child)
        with m.Elif(member.valid):
            m.d.sync += [self.size.eq(1), places[0].eq(new)]
            m.d.sync += [place.eq(unused) for place in places[1:]]
        m.d.comb += self.entries.eq(Cat(Cat(each.children, each.delivers) for each in places))
