"""Every node's label, and the wave of those that can be settled next."""

from amaranth import Cat, Module, Mux, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import named, select
from relayfab_hw.routing.parts.sizes import Sizes
from relayfab_hw.routing.parts.steps import staged
from relayfab_hw.routing.search.label import Label
from relayfab_hw.unit import Unit, expose

_LEVELS_A_STAGE = 2


def wave_latency(sizes: Sizes) -> int:
    """Cycles from an offer to the wave that allows for it."""
    return 3 + sizes.node // _LEVELS_A_STAGE


class Frontier(Unit):
    """No link costs less than the least weight, so a label within that of the cheapest is final:
    the rule would settle the whole `wave` as it stands, in some order.

    A node is forgotten while it is `settled`, but its `label` can still be read, at once.
    """

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        nodes, degree = sizes.most.nodes, sizes.most.degree
        super().__init__(
            {
                "settings": In(sizes.settings),
                "tail": In(sizes.node),
                "depth": In(sizes.depth),
                "costs": In(data.ArrayLayout(sizes.cost, degree)),
                "heads": In(nodes).array(degree),
                "settled": In(nodes),
                "wave": Out(nodes),
                "node": In(sizes.node),
                "label": Out(sizes.label),
            }
        )

    def build(self, m: Module) -> None:
        labels = [Label(self._sizes) for _ in range(self._sizes.most.nodes)]
        for node, label in enumerate(labels):
            m.submodules[f"label_{node}"] = label
            expose(m, self, label, ["tail", "depth", "costs"])
            m.d.comb += [
                label.leads.eq(Cat(head[node] for head in self.heads)),
                label.is_settled.eq(self.settled[node]),
            ]
        cheapest = self._least(m, [Cat(each.label.cost, ~each.is_open) for each in labels])
        bound = staged(m, "bound", cheapest[:-1] + self.settings.least_weight)
        m.d.sync += self.wave.eq(Cat(each.is_open & (each.label.cost < bound) for each in labels))
        m.d.comb += self.label.eq(select(self.node, [each.label.as_value() for each in labels]))

    def _least(self, m: Module, values: list[Value]) -> Value:
        for level in range(1, self._sizes.node + 1):
            stand = named if level % _LEVELS_A_STAGE else staged
            lesser = [Mux(a < b, a, b) for a, b in zip(values[::2], values[1::2], strict=False)]
            lesser += values[2 * len(lesser) :]
            values = [stand(m, f"least_{level}_{at}", each) for at, each in enumerate(lesser)]
        return values[0]
