"""All the nodes of a search, side by side."""

from amaranth import Cat, Const, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import select
from relayfab_hw.routing.growing.vertex import Vertex, order_layout, state_layout
from relayfab_hw.routing.parts.minimum import Entrant, thinned, winners
from relayfab_hw.routing.parts.sizes import Sizes
from relayfab_hw.routing.parts.stepping import SteppedUnit, Stepper
from relayfab_hw.routing.parts.steps import staged
from relayfab_hw.routing.parts.tables import loaded_column
from relayfab_hw.routing.ports import TABLE_WRITE
from relayfab_model.spec import tree_builder as spec

_FINALISTS = 16


class Vertices(SteppedUnit):
    """`order` is carried out in the next cycle, on `links`. `state` is that of the order's node.

    Three cycles after an order, `best` is the open node of the least score, if one is `found`.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(
            sizes,
            {
                "table": In(TABLE_WRITE),
                "clear": In(1),
                "missing": In(sizes.most.max_pairs),
                "order": In(order_layout(sizes)),
                "links": In(data.ArrayLayout(sizes.link, sizes.most.degree)),
                "state": Out(state_layout(sizes)),
                "goals": Out(sizes.most.nodes),
                "found": Out(1),
                "best": Out(sizes.node),
            },
        )

    def build_step(self, m: Stepper) -> None:
        sizes, asked = self._sizes, self.order
        order, links = staged(m, "last_order", asked), self._cheapest_to_each(m)
        guesses = self._guesses(m)
        vertices = [Vertex(sizes) for _ in range(sizes.most.nodes)]
        for number, vertex in enumerate(vertices):
            m.add(f"vertex_{number}", vertex)
            m.d.comb += [
                vertex.number.eq(number),
                vertex.clear.eq(self.clear),
                vertex.held.eq(Mux(asked.node == number, asked.slot, 0)),
                vertex.missing.eq(self.missing),
                vertex.order.eq(order),
                vertex.links.eq(links),
                vertex.guess.eq(guesses[number]),
            ]
        state = select(asked.node, [each.state.as_value() for each in vertices])
        m.d.comb += self.state.eq(m.cut("asked_state", state))
        m.d.comb += self.goals.eq(Cat(each.is_goal for each in vertices))

        entrants = [
            Entrant(each.is_open, each.score, Const(number, sizes.node))
            for number, each in enumerate(vertices)
        ]
        finalists = [
            Entrant._make(staged(m, f"finalist_{n}_{k}", v) for k, v in each._asdict().items())
            for n, each in enumerate(thinned(m, "heat", entrants, _FINALISTS))
        ]
        (winner,) = thinned(m, "final", finalists, 1)
        m.d.comb += [self.found.eq(winner.valid), self.best.eq(winner.tag)]

    def _cheapest_to_each(self, m: Stepper) -> data.View:
        """Of parallel links, only the cheapest stays `up`, and of those the lowest port."""
        links = self.links.shape()(staged(m, "last_links", self.links))
        keys = [Cat(link.port, link.cost) for link in links]
        up = [link.up for link in links]
        stay = winners(m, "stay", up, keys, lambda one, other: links[one].end == links[other].end)
        thin = Signal.like(self.links, name="thin")
        m.d.comb += thin.eq(links)
        m.d.comb += [link.up.eq(stays) for link, stays in zip(thin, stay, strict=True)]
        return thin

    def _guesses(self, m: Stepper) -> data.View:
        nodes, words = self._sizes.most.nodes, []
        for word in range(-(-nodes // spec.GUESSES_A_WORD)):
            column = loaded_column(
                m.always,
                self.table,
                spec.Table.GUESS,
                word,
                depth=nodes,
                bits=spec.DATA_BITS,
                column_bits=spec.GUESS_WORD_BITS,
                name=f"guess_{word}",
            )
            words.append(m.read(column, self.order.node, when=self.order.slot.any()))
        return data.ArrayLayout(spec.GUESS_BITS, nodes)(Cat(words)[: nodes * spec.GUESS_BITS])
