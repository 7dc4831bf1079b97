"""The cheapest way into one node that has been offered."""

from amaranth import Cat, Const, Module, Mux
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import any_of, named
from relayfab_hw.routing.parts.sizes import Sizes
from relayfab_hw.unit import Unit


class Label(Unit):
    """The node `tail` offers a cost on each of its ports, of which one at most `leads` here."""

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        super().__init__(
            {
                "tail": In(sizes.node),
                "depth": In(sizes.depth),
                "costs": In(data.ArrayLayout(sizes.cost, sizes.most.degree)),
                "leads": In(sizes.most.degree),
                "is_settled": In(1),
                "is_open": Out(1),
                "label": Out(sizes.label),
            }
        )

    def build(self, m: Module) -> None:
        sizes = self._sizes
        offers = (
            Mux(leads, Cat(Const(port, sizes.port), self.costs[port]), 0)
            for port, leads in enumerate(self.leads)
        )
        chosen = named(m, "chosen", any_of(offers))
        offer = named(m, "offer", Cat(chosen[: sizes.port], self.tail, chosen[sizes.port :]))
        is_better = ~self.is_open | (offer < self.label.as_value()[: len(offer)])
        with m.If(self.is_settled):
            m.d.sync += self.is_open.eq(0)
        with m.Elif(self.leads.any() & is_better):
            m.d.sync += [self.label.eq(Cat(offer, self.depth)), self.is_open.eq(1)]
