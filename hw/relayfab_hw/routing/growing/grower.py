"""Grows one token's tree: it surveys the holders, and then joins the cheapest again and again."""

from amaranth import Cat, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import index_of, named, one_hot_mux, select
from relayfab_hw.routing.growing.priced_links import PricedLinks
from relayfab_hw.routing.growing.vertices import Vertices
from relayfab_hw.routing.parts.minimum import winners
from relayfab_hw.routing.parts.sizes import SLACK_BITS, USE_STEP_BITS, Sizes
from relayfab_hw.routing.parts.stepping import SteppedUnit, Stepper
from relayfab_hw.routing.parts.steps import at_most, staged
from relayfab_hw.routing.parts.tables import load_register
from relayfab_hw.routing.ports import TABLE_WRITE
from relayfab_hw.unit import expose
from relayfab_model.spec import prices
from relayfab_model.spec.tree_builder import Setting, Table


class Grower(SteppedUnit):
    """A node's links are read in one cycle, weighed in the next, and offered in the third.

    It `starts` a token while it `waits`, is `allowed` to, and is rid of the last that was `grown`.
    Each node that joins is a `member`, in the same cycle as its link is a `branch`.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(
            sizes,
            {
                "table": In(TABLE_WRITE),
                "use_step": In(USE_STEP_BITS),
                "depth_slack": In(SLACK_BITS),
                "priced": In(sizes.priced),
                "allowed": In(1),
                "waits": Out(1),
                "starts": Out(1),
                "holder": In(stream.Signature(sizes.holder)),
                "member": Out(sizes.member),
                "branch": Out(sizes.branch),
                "grown": Out(stream.Signature(sizes.grown)),
            },
        )

    def build_step(self, m: Stepper) -> None:
        links = m.add("links", PricedLinks(self._sizes))
        vertices = m.add("vertices", Vertices(self._sizes))
        expose(m, self, links, ["table", "use_step", "priced", "branch"])
        expose(m, self, vertices, ["table"])
        position = Signal(self._sizes.node)
        load_register(m.always, self.table, Table.SETTING, Setting.POSITION, position)
        m.d.comb += links.position.eq(position)
        m.d.comb += vertices.order.node.eq(staged(m, "node", links.address))
        depth = Signal(self._sizes.depth)
        caps = [Signal.like(depth, name=f"cap_{node}") for node in range(self._sizes.most.nodes)]
        for node, cap in enumerate(caps):
            load_register(m.always, self.table, Table.DEPTH_CAP, node, cap)
        # To start the root deeper is to lower every cap.
        unused = named(m, "unused", staged(m, "own_cap", select(position, caps)) - self.depth_slack)
        root_depth = staged(m, "root_depth", Mux(unused < 0, 0, unused[: len(depth)]))
        self._steer(
            m, links, vertices, depth, root_depth, self._weigh(m, links, vertices, depth, caps)
        )
        self._keep_slots(m, links, vertices, depth)

    def _weigh(
        self, m: Stepper, links: PricedLinks, vertices: Vertices, depth: Value, caps: list[Signal]
    ) -> tuple[Signal, Signal]:
        """Passes the row on. Returns whether a link leads to a goal, and the cheapest, one-hot.

        In a survey, that is the cheapest link in.
        """
        order, row = vertices.order, links.row
        ends = [Cat(goal, cap) for goal, cap in zip(vertices.goals, caps, strict=True)]
        base, eligible = vertices.state.label.cost, []
        for bank, (link, offered) in enumerate(zip(row, vertices.links, strict=True)):
            end = m.cut(f"end_{bank}", select(link.end, ends))
            fits = m.cut(f"fits_{bank}", link.up & (links.inward | (depth < end[1:])))
            eligible.append(named(m, f"eligible_{bank}", fits & (links.inward | end[0])))
            further = at_most(m, f"further_{bank}", base + link.cost, prices.MAX_LABEL)
            cost = Mux(order.joins | links.inward, link.cost, further)
            m.d.comb += [offered.eq(link), offered.up.eq(fits), offered.cost.eq(cost)]
        cheapest = winners(m, "cheapest", eligible, [Cat(link.port, link.cost) for link in row])
        cheapest = m.cut("cheapest_link", cheapest)
        m.d.comb += order.cheapest.eq(one_hot_mux(cheapest, [link.cost for link in row]))
        m.d.comb += order.depth.eq(depth + 1)
        return m.cut("leads_on", Cat(eligible).any()), cheapest

    def _steer(
        self,
        m: Stepper,
        links: PricedLinks,
        vertices: Vertices,
        depth: Signal,
        root_depth: Value,
        weighed: tuple[Signal, Signal],
    ) -> None:
        leads_on, onward = weighed
        sizes, holder, grown = self._sizes, self.holder, self.grown
        order, label, address = vertices.order, vertices.state.label, links.address
        heads = [link.end for link in links.row]
        # The banks of the links that are still to join, from the first, each above a valid bit.
        step = data.StructLayout({"valid": 1, "bank": sizes.port})
        path = Signal(data.ArrayLayout(step, min(sizes.most.depth_limit, sizes.most.nodes)))
        next_via, next_depth = Signal(sizes.port), Signal(sizes.depth)
        has_looked, is_given = Signal(), Signal()
        found = staged(m, "found", vertices.found)
        is_goal = m.cut("is_goal", select(order.node, list(vertices.goals)))
        onward_bank = index_of(m, "onward_bank", onward)
        m.d.comb += links.via.eq(m.cut("via", Mux(is_given, next_via, label.via)))
        m.d.comb += depth.eq(Mux(is_given, next_depth, label.depth))

        def push(bank: Value) -> None:
            m.d.sync += path.eq(Cat(1, bank, path))

        def pop() -> None:
            m.d.comb += address.eq(select(path[0].bank, heads))
            m.d.sync += [next_via.eq(path[0].bank), path.eq(path.as_value()[step.size :])]

        def survey() -> None:
            m.d.comb += address.eq(holder.p.node)
            with m.If(holder.valid & holder.ready):
                m.go_to("SURVEY")
                with m.If(holder.p.last):
                    m.go_to("ROOT")

        def finish(*, stuck: bool) -> None:
            m.d.sync += [grown.valid.eq(1), grown.p.stuck.eq(stuck), has_looked.eq(0)]
            m.go_to("WAIT")

        with m.If(grown.ready):
            m.d.sync += grown.valid.eq(0)
        with m.FSM() as steps:
            with m.State("WAIT"):
                m.d.comb += holder.ready.eq(self.allowed & (~grown.valid | grown.ready))
                survey()
            with m.State("SURVEY"):
                m.d.comb += holder.ready.eq(1)
                survey()
            with m.State("ROOT"):
                m.d.comb += address.eq(links.position)
                m.d.sync += next_depth.eq(root_depth)
                m.go_to("JOIN")
            with m.State("JOIN"):
                m.d.comb += [order.offers.eq(1), order.joins.eq(1)]
                m.d.sync += next_depth.eq(next_depth + 1)
                pop()
                with m.If(~path[0].valid):
                    m.go_to("OFFER")
            with m.State("OFFER"):
                m.go_to("SCORE")
                with m.If(vertices.missing == 0):
                    finish(stuck=False)
            with m.State("SCORE"):
                m.go_to("PICK")
            with m.State("PICK"):
                m.d.comb += address.eq(vertices.best)
                m.go_to("WEIGH")
            with m.State("WEIGH"):
                m.d.comb += address.eq(Mux(has_looked, order.node, one_hot_mux(onward, heads)))
                m.d.sync += [next_via.eq(onward_bank), next_depth.eq(order.depth)]
                with m.If(~found):
                    finish(stuck=True)
                with m.Elif(~is_goal & ~leads_on):
                    m.d.comb += order.offers.eq(1)
                    m.d.sync += has_looked.eq(1)
                    m.go_to("OFFER")
                with m.Elif(has_looked):
                    with m.If(~is_goal):
                        push(onward_bank)
                    m.go_to("TRACE")
                with m.Else():
                    m.d.comb += [order.offers.eq(1), order.joins.eq(1)]
                    m.go_to("JOIN")
                    with m.If(is_goal):
                        m.go_to("OFFER")
            with m.State("TRACE"):
                with m.If(vertices.state.joined):
                    m.d.comb += order.restore.eq(1)
                    m.d.sync += has_looked.eq(0)
                    pop()
                    m.go_to("JOIN")
                with m.Else():
                    m.d.comb += address.eq(links.tail)
                    m.d.sync += next_depth.eq(label.depth)
                    push(label.via)
        m.d.comb += [
            is_given.eq(steps.ongoing("JOIN")),
            self.waits.eq(steps.ongoing("WAIT")),
            self.starts.eq(self.waits & holder.valid & holder.ready),
            vertices.clear.eq(self.waits),
            links.take.eq(order.joins & ~staged(m, "is_root", steps.ongoing("ROOT"))),
        ]

    def _keep_slots(self, m: Stepper, links: PricedLinks, vertices: Vertices, depth: Value) -> None:
        holder, grown, order, member = self.holder, self.grown.p, vertices.order, self.member
        missing, slot = Signal.like(grown.slots), Signal.like(grown.slots)
        surveys = named(m, "surveys", holder.valid & holder.ready)
        served = named(m, "served", Mux(order.joins, vertices.state.holds & missing, 0))
        m.d.sync += [
            missing.eq(missing & ~served),
            slot.eq(Mux(surveys, holder.p.slot, 0)),
            links.inward.eq(surveys),
            member.valid.eq(order.joins),
            member.node.eq(order.node),
            member.depth.eq(depth),
            member.serves.eq(served.any()),
        ]
        m.d.comb += [
            vertices.missing.eq(missing),
            order.slot.eq(slot),
            order.first.eq(staged(m, "first", holder.p.first)),
            order.new.eq(vertices.state.holds == 0),
        ]
        with m.If(surveys):
            slots = Mux(self.waits, 0, missing) | holder.p.slot
            m.d.sync += [missing.eq(slots), grown.slots.eq(slots)]
        for index in range(len(slot)):
            with m.If(surveys & holder.p.first & holder.p.slot[index]):
                m.d.sync += grown.rows[index].eq(holder.p.row)
            with m.If(served[index]):
                m.d.sync += grown.nodes[index].eq(order.node)
