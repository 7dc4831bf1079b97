"""What the search knows of one node."""

from amaranth import Cat, Const, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import above_lowest, index_of, named, one_hot_mux
from relayfab_hw.routing.parts.minimum import least
from relayfab_hw.routing.parts.sizes import COST_BITS, Sizes
from relayfab_hw.routing.parts.stepping import SteppedUnit, Stepper
from relayfab_hw.routing.parts.steps import staged
from relayfab_model.spec import prices
from relayfab_model.spec.tree_builder import GUESS_BITS


def order_layout(sizes: Sizes) -> data.StructLayout:
    """What every vertex is to do with the links of `node`."""
    return data.StructLayout(
        {
            "node": sizes.node,
            # It holds the expert of the one-hot `slot`. It is `new` if it holds no earlier one.
            "slot": sizes.most.max_pairs,
            "first": 1,
            "new": 1,
            "cheapest": COST_BITS,
            # It is closed, and offers labels of this `depth`. They are for good if it `joins`.
            "offers": 1,
            "joins": 1,
            "depth": sizes.depth,
            # What was not for good is undone.
            "restore": 1,
        }
    )


def state_layout(sizes: Sizes) -> data.StructLayout:
    return data.StructLayout({"label": sizes.label, "holds": sizes.most.max_pairs, "joined": 1})


class Vertex(SteppedUnit):
    """At most one link that is `up` ends at it. `is_goal` and `score` lag `missing` by a cycle."""

    def __init__(self, sizes: Sizes) -> None:
        slots = sizes.most.max_pairs
        super().__init__(
            sizes,
            {
                "number": In(sizes.node),
                "clear": In(1),
                "held": In(slots),
                "missing": In(slots),
                "order": In(order_layout(sizes)),
                "links": In(data.ArrayLayout(sizes.link, sizes.most.degree)),
                "guess": In(GUESS_BITS),
                "state": Out(state_layout(sizes)),
                "is_goal": Out(1),
                "is_open": Out(1),
                "score": Out(COST_BITS + 1),
            },
        )

    def build_step(self, m: Stepper) -> None:
        is_subject = named(m, "is_subject", self.order.node == self.number)
        hits = m.cut("hits", Cat(link.up & (link.end == self.number) for link in self.links))
        cost = m.cut("cost", one_hot_mux(hits, [link.cost for link in self.links]))
        to_go, touches = self._survey(m, is_subject, hits, cost)
        label = self._label(m, is_subject, hits, cost)

        nearest = staged(m, "nearest", least(m, "least", self.missing, to_go))
        wanted = named(m, "wanted", touches & self.missing)
        serves_two = staged(m, "serves_two", (wanted & above_lowest(m, "second", wanted)).any())
        m.d.comb += self.score.eq(Mux(serves_two, label.cost[1:], label.cost) + nearest)
        holds = Signal.like(self.held, reset_less=True)
        m.d.sync += holds.eq(Mux(self.clear, 0, holds | self.held))
        m.d.sync += self.is_goal.eq((holds & self.missing).any())
        m.d.comb += self.state.holds.eq(holds)

    def _survey(
        self, m: Stepper, is_subject: Value, hits: Value, cost: Value
    ) -> tuple[list[Signal], Signal]:
        """(each slot's cost to go, the slots that it or a neighbour holds)"""
        order = self.order
        guessed = order.cheapest + Cat(Const(0, prices.GUESS_SHIFT), self.guess)
        from_afar = Mux(self.guess.any(), guessed[:COST_BITS], prices.MAX_LABEL)
        own = m.cut("own", Mux(is_subject, 0, Mux(hits.any(), cost, from_afar)))
        before = Signal(COST_BITS, reset_less=True)
        so_far = named(m, "so_far", Mux(order.first | (own < before), own, before))
        m.d.sync += before.eq(so_far)
        to_go = [
            Signal(COST_BITS, name=f"to_go_{n}", reset_less=True) for n in range(len(self.held))
        ]
        for is_surveyed, each in zip(order.slot, to_go, strict=True):
            m.d.sync += each.eq(Mux(is_surveyed, so_far, each))
        touches = Signal.like(self.held, reset_less=True)
        touched = Mux(is_subject | (hits.any() & order.new), order.slot, 0)
        m.d.sync += touches.eq(Mux(self.clear, 0, touches | touched))
        return to_go, touches

    def _label(self, m: Stepper, is_subject: Value, hits: Value, cost: Value) -> data.View:
        order, layout = self.order, self._sizes.label
        label, kept = (Signal(layout, name=name, reset_less=True) for name in ("label", "kept"))
        is_closed, joined = Signal(reset_less=True), Signal(reset_less=True)
        offer = named(m, "offer", Cat(1, cost, index_of(m, "via", hits), order.depth))
        is_better = ~label.reached | (cost < label.cost)
        with m.If(m.cut("takes", order.offers & hits.any() & ~is_closed & is_better)):
            m.d.sync += label.eq(offer)
            with m.If(order.joins):
                m.d.sync += kept.eq(offer)
        with m.If(order.offers & is_subject):
            m.d.sync += [is_closed.eq(1), joined.eq(order.joins)]
        with m.If(order.restore):
            m.d.sync += [label.eq(kept), is_closed.eq(joined)]
        with m.If(self.clear):
            m.d.sync += [each.eq(0) for each in (label.reached, kept.reached, is_closed, joined)]
        m.d.comb += [self.state.label.eq(label), self.state.joined.eq(joined)]
        m.d.comb += self.is_open.eq(label.reached & ~is_closed)
        return label
