"""Takes a node a cycle, and makes an offer over each of its links."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import any_of, delayed, named, one_hot, read, table
from relayfab_hw.routing.parts.sizes import Sizes
from relayfab_hw.routing.parts.steps import at_most, staged
from relayfab_hw.routing.parts.tables import loaded
from relayfab_hw.routing.ports import TABLE_WRITE
from relayfab_hw.unit import Unit
from relayfab_model.spec import tree_rule as rule
from relayfab_model.spec.tree_builder import Table

OFFER_LATENCY = 3


class Expander(Unit):
    """It keeps the token's `quotes`. Only the links of one `rank` go at once, so no two meet.

    Before a search, `forget` the last, `survey` each goal to mark the nodes beside it, and wait
    for `OFFER_LATENCY` cycles. Offers follow `expand` by as many.
    """

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        nodes, degree = sizes.most.nodes, sizes.most.degree
        super().__init__(
            {
                "table": In(TABLE_WRITE),
                "settings": In(sizes.settings),
                "quotes": In(sizes.quote).array(sizes.most.pricers),
                "goals": In(nodes),
                "away_only": In(1),
                **{name: In(1) for name in ("forget", "survey", "expand")},
                "node": In(sizes.node),
                "rank": In(sizes.port),
                "node_cost": In(sizes.cost),
                "node_depth": In(sizes.depth),
                "tail": Out(sizes.node),
                "depth": Out(sizes.depth),
                "costs": Out(data.ArrayLayout(sizes.cost, degree)),
                "heads": Out(nodes).array(degree),
            }
        )

    def build(self, m: Module) -> None:
        sizes, most = self._sizes, self._sizes.most
        beside = Signal(most.nodes)
        beside_twice = Signal(most.nodes)
        near = named(m, "near", beside | self.goals)
        lone = named(m, "lone", beside & ~beside_twice & ~self.goals)

        # Each name's number is the stage at which it stands.
        reading = named(m, "reading", self.survey | self.expand)
        survey_1 = delayed(m, "survey", self.survey, 1)
        survey_3 = delayed(m, "surveyed", survey_1, 2)
        depth_1, rank_1 = staged(m, "depth_1", self.node_depth), staged(m, "rank_1", self.rank)
        expand_1 = delayed(m, "expand", self.expand, 1) & (depth_1 < self.settings.depth_limit)
        cost_2 = delayed(m, "cost", self.node_cost, 2)
        aways = loaded(m, self.table, Table.AWAY, depth=most.nodes, bits=most.degree)
        away_1 = read(m, aways, self.node, when=reading)
        m.d.comb += [
            self.tail.eq(delayed(m, "tail", self.node, OFFER_LATENCY)),
            self.depth.eq(delayed(m, "depth", depth_1 + 1, OFFER_LATENCY - 1)),
        ]

        marks, costs = [], []
        for port in range(most.degree):
            quote = self.quotes[port % most.pricers]
            links = table(
                m,
                f"links_{port}",
                depth=most.nodes,
                write=quote.valid & (quote.port == port),
                address=quote.tail,
                value=quote.link,
            )
            link_1 = data.View(sizes.priced, read(m, links, self.node, when=reading))
            wanted_1 = survey_1 | expand_1 & (away_1[port] | ~self.away_only)
            goes_3 = delayed(m, f"goes_{port}", wanted_1 & link_1.up & (link_1.rank == rank_1), 2)
            head_3 = delayed(m, f"head_{port}", link_1.head, 2)
            marks.append(named(m, f"mark_{port}", one_hot(goes_3, head_3, most.nodes)))
            m.d.comb += self.heads[port].eq(Mux(survey_3, 0, marks[-1]))

            approach = Mux(near.bit_select(link_1.head, 1), link_1.approach, 0)
            branching = Mux(lone.bit_select(link_1.head, 1), rule.LONE_BRANCH, 0)
            price_2 = staged(m, f"price_{port}", link_1.price + approach + branching)
            costs.append((cost_2 + at_most(price_2, rule.MAX_COST))[: sizes.cost])
        m.d.sync += self.costs.eq(Cat(costs))

        marked = named(m, "marked", any_of(marks))
        with m.If(self.forget):
            m.d.sync += [beside.eq(0), beside_twice.eq(0)]
        with m.Elif(survey_3):
            m.d.sync += [
                beside.eq(beside | marked),
                beside_twice.eq(beside_twice | beside & marked),
            ]
