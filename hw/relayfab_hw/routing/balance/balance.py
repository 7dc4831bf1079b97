"""From a batch's counts and the trees sent so far to each link's price."""

from amaranth import Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import any_of
from relayfab_hw.routing.balance.census import Census
from relayfab_hw.routing.balance.entrances import Entrances
from relayfab_hw.routing.balance.forecast import Forecast
from relayfab_hw.routing.balance.pricer import HASH_BITS, Pricer
from relayfab_hw.routing.balance.tolls import Tolls
from relayfab_hw.routing.parts.sizes import Sizes
from relayfab_hw.routing.ports import TABLE_WRITE
from relayfab_hw.unit import Unit, expose, join
from relayfab_model.spec import tree_rule as rule
from relayfab_model.spec.tree_builder import EXPERT_PART


class Balance(Unit):
    """A batch is `clear`, a `count` for each token, and `forecast`; then for each token `price`,
    the links `crossed`, `revise` and `next_token`. None may come while it is `busy`.
    """

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        orders = ("clear", "count", "forecast", "price", "revise", "next_token")
        super().__init__(
            {
                "table": In(TABLE_WRITE),
                "settings": In(sizes.settings),
                **{name: In(1) for name in orders},
                "busy": Out(1),
                "batch": In(sizes.tokens),
                **{name: In(sizes.most.nodes) for name in ("wanted", "needed", "delivers")},
                "asked": Out(sizes.node),
                "part": In(EXPERT_PART.bits),
                "quotes": Out(sizes.quote).array(sizes.most.pricers),
                "crossed": In(sizes.branch),
            }
        )

    def build(self, m: Module) -> None:
        sizes, most = self._sizes, self._sizes.most
        census = m.submodules.census = Census(sizes)
        forecast = m.submodules.forecaster = Forecast(sizes)
        tolls = m.submodules.tolls = Tolls(sizes)
        entrances = m.submodules.entrances = Entrances(sizes)
        expose(m, self, census, ["clear", "count", "revise", "asked", "part"])
        expose(m, self, census, ["wanted", "needed", "delivers"])
        expose(m, self, forecast, ["table", "settings", "batch", "next_token"])
        expose(m, self, entrances, ["table", "settings", "crossed"])
        join(m, forecast, census, ["all_wanted", "expected", "certain"])
        join(m, census, forecast, ["shown"])
        join(m, entrances, forecast, ["gain"])
        join(m, entrances, tolls, ["toll"])
        join(m, tolls, forecast, ["fair"])
        is_first = forecast.gain.valid
        m.d.comb += [
            forecast.start.eq(self.forecast),
            tolls.is_first.eq(is_first),
            tolls.expected.valid.eq(is_first | census.revised.valid),
            tolls.expected.node.eq(Mux(is_first, forecast.gain.node, census.revised.node)),
            tolls.expected.value.eq(census.expected),
        ]

        salt = Signal(HASH_BITS)
        is_first_token = Signal()
        with m.If(self.forecast):
            m.d.sync += [
                salt.eq(self.settings.position * rule.HASH_SOURCE + 1),
                is_first_token.eq(1),
            ]
        with m.If(self.next_token):
            m.d.sync += [salt.eq(salt + rule.HASH_TOKEN), is_first_token.eq(0)]

        working: list[Unit] = [census, forecast, tolls]
        for index in range(most.pricers):
            pricer = Pricer(sizes, range(index, most.degree, most.pricers))
            m.submodules[f"pricer_{index}"] = pricer
            working.append(pricer)
            expose(m, self, pricer, ["table", "settings", "needed", "crossed"])
            join(m, pricer, forecast, ["approach_gain", "approach_allowance"])
            m.d.comb += [
                pricer.start.eq(self.price),
                pricer.salt.eq(salt),
                pricer.is_first_token.eq(is_first_token),
                pricer.terms.eq(entrances.terms[index]),
                entrances.entered[index].eq(pricer.entered),
                self.quotes[index].eq(pricer.quote),
            ]
        m.d.comb += self.busy.eq(any_of(unit.busy for unit in working))
