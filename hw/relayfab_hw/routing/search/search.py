"""Grows one token's tree, by joining the cheapest missing destination again and again."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import delayed, lowest, named
from relayfab_hw.routing.parts.sizes import Sizes
from relayfab_hw.routing.parts.steps import staged, without_lowest
from relayfab_hw.routing.ports import TABLE_WRITE
from relayfab_hw.routing.search.expander import OFFER_LATENCY, Expander
from relayfab_hw.routing.search.frontier import Frontier, wave_latency
from relayfab_hw.unit import Unit, expose, join
from relayfab_model.spec.tree_rule import APPROACH_LINKS


class Search(Unit):
    """`busy` from the cycle after `start`. Each link that it adds is `joined`, a path's last first.

    `restart` discards them: at the start, and at a dead end, after which only links that lead away
    from the source are used. If even that fails, it ends with `is_stuck`.
    """

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        super().__init__(
            {
                "table": In(TABLE_WRITE),
                "settings": In(sizes.settings),
                "quotes": In(sizes.quote).array(sizes.most.pricers),
                "start": In(1),
                "busy": Out(1),
                "is_stuck": Out(1),
                "restart": Out(1),
                "reach": Out(1),
                "reached": Out(sizes.node),
                "goals": In(sizes.most.nodes),
                "joined": Out(sizes.branch),
            }
        )

    def build(self, m: Module) -> None:
        sizes, nodes, source = self._sizes, self._sizes.most.nodes, self.settings.position
        expander = m.submodules.expander = Expander(sizes)
        frontier = m.submodules.frontier = Frontier(sizes)
        expose(m, self, expander, ["table", "settings", "quotes", "goals"])
        expose(m, self, frontier, ["settings"])
        join(m, frontier, expander, ["tail", "depth", "costs", "heads"])

        node, label, settled = frontier.node, frontier.label, frontier.settled
        members = Signal(nodes)
        todo = Signal(nodes)
        is_member = named(m, "is_member", members.bit_select(node, 1))
        m.d.comb += [
            expander.node.eq(node),
            expander.node_cost.eq(Mux(is_member, 0, label.cost)),
            expander.node_depth.eq(Mux(node == source, 0, label.depth)),
        ]
        first = lowest(m, "first", todo)
        rank = Signal(sizes.port)
        wait = Signal(range(OFFER_LATENCY + wave_latency(sizes) + 1))
        picking = Signal()
        links_to_goal = Signal(range(APPROACH_LINKS + 1))
        m.d.sync += [each.eq(0) for each in (expander.survey, expander.expand, picking)]
        with m.If(wait.any()):
            m.d.sync += wait.eq(wait - 1)

        def take_each(order: Signal, then_wait: int, last_rank: Value | int) -> None:
            """Gives `order` for the next node to do, once for each rank of parallel links."""
            m.d.sync += [order.eq(1), node.eq(first), wait.eq(then_wait)]
            m.d.sync += [expander.rank.eq(rank), rank.eq(rank + 1)]
            with m.If(rank == last_rank):
                m.d.sync += [todo.eq(without_lowest(todo)), rank.eq(0)]

        with m.FSM() as steps:
            with m.State("IDLE"), m.If(self.start):
                m.d.sync += [expander.away_only.eq(0), self.is_stuck.eq(0)]
                m.next = "PLANT"
            with m.State("PLANT"):
                m.d.comb += self.restart.eq(1)
                m.d.sync += [members.eq(1 << source), self.reached.eq(source)]
                m.next = "REACH"
            with m.State("REACH"):
                m.d.comb += self.reach.eq(1)
                m.d.sync += [node.eq(self.reached), links_to_goal.eq(0), settled.eq(-1)]
                m.next = "JOIN"
            with m.State("JOIN"):
                with m.If(is_member):
                    m.next = "NEXT"
                with m.Else():
                    m.d.comb += self.joined.valid.eq(1)
                    m.d.sync += [members.eq(members | 1 << node), node.eq(label.tail)]
                    m.d.sync += links_to_goal.eq(links_to_goal + self.joined.approaching)
            with m.State("NEXT"):
                m.d.comb += expander.forget.eq(1)
                m.d.sync += [todo.eq(self.goals), settled.eq(members)]
                m.next = "IDLE"
                with m.If(self.goals.any()):
                    m.next = "SURVEY"
            with m.State("SURVEY"):
                with m.If(todo.any()):
                    # An expansion reads the marks a cycle after it is ordered, which takes two.
                    take_each(expander.survey, OFFER_LATENCY - 2, self.settings.last_rank)
                with m.Elif(wait == 0):
                    m.d.sync += todo.eq(members)
                    m.next = "EXPAND"
            with m.State("EXPAND"):
                wave = frontier.wave
                with m.If(todo.any()):
                    latency = OFFER_LATENCY + wave_latency(sizes)
                    take_each(expander.expand, latency, self.settings.last_rank)
                with m.Elif(wait.any()):
                    pass
                with m.Elif((wave & self.goals).any()):
                    m.d.sync += todo.eq(wave & self.goals)
                    m.next = "PICK"
                with m.Elif(wave.any()):
                    m.d.sync += [todo.eq(wave), settled.eq(settled | wave)]
                with m.Elif(expander.away_only):
                    m.d.sync += self.is_stuck.eq(1)
                    m.next = "IDLE"
                with m.Else():
                    m.d.sync += expander.away_only.eq(1)
                    m.next = "PLANT"
            with m.State("PICK"):
                with m.If(todo.any()):
                    take_each(picking, 1, 0)
                with m.Elif(wait == 0):
                    m.next = "REACH"
        self._keep_cheapest(m, picking, node, label.cost, forget=steps.ongoing("EXPAND"))
        m.d.comb += [
            self.busy.eq(~steps.ongoing("IDLE")),
            self.joined.tail.eq(label.tail),
            self.joined.port.eq(label.port),
            self.joined.head.eq(node),
            self.joined.approaching.eq(links_to_goal < APPROACH_LINKS),
        ]

    def _keep_cheapest(
        self, m: Module, shown: Value, node: Value, cost: Value, *, forget: Value
    ) -> None:
        """Goals are shown in rising order, so of equals the lowest stays."""
        best = Signal(len(cost) + 1)
        goal, goal_cost = staged(m, "goal", node), staged(m, "goal_cost", cost)
        comparing = delayed(m, "comparing", shown, 1)
        with m.If(forget):
            m.d.sync += best.eq(-1)
        with m.Elif(comparing & (goal_cost < best)):
            m.d.sync += [best.eq(goal_cost), self.reached.eq(goal)]
