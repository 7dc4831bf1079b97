"""Between a batch's two passes: each node's fair share and gain, and the peak."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from relayfab_hw.logic import named, read
from relayfab_hw.routing.parts.divider import Divider
from relayfab_hw.routing.parts.sizes import APPROACH_GAIN_BITS, GAIN_BITS, Sizes
from relayfab_hw.routing.parts.steps import at_most, beyond, staged
from relayfab_hw.routing.parts.tables import loaded
from relayfab_hw.routing.ports import TABLE_WRITE
from relayfab_hw.unit import Unit
from relayfab_model.spec import tree_rule as rule
from relayfab_model.spec.tree_builder import Table
from relayfab_model.spec.tree_rule import TOKEN, WEIGHT_ONE

_MOST_GAIN = rule.MAX_GAIN * WEIGHT_ONE


class Forecast(Unit):
    """One divider does it all, a node at a time. `fair` is of the node whose `gain` is valid.

    `approach_allowance` is the first token's, and moves on at each `next_token`.
    """

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        super().__init__(
            {
                "table": In(TABLE_WRITE),
                "settings": In(sizes.settings),
                "start": In(1),
                "busy": Out(1),
                "batch": In(sizes.tokens),
                "all_wanted": In(sizes.fair),
                "shown": Out(sizes.node),
                "expected": In(sizes.expected),
                "certain": In(sizes.tokens),
                "gain": Out(sizes.by_node(GAIN_BITS)),
                "fair": Out(sizes.fair),
                "next_token": In(1),
                "approach_gain": Out(APPROACH_GAIN_BITS),
                "approach_allowance": Out(sizes.peak),
            }
        )

    def build(self, m: Module) -> None:
        sizes, node, fair = self._sizes, self.shown, self.fair
        divider = m.submodules.divider = Divider(
            dividend_bits=max(
                sizes.fair + sizes.capacity,
                sizes.peak + 1,
                APPROACH_GAIN_BITS + rule.TOKEN_BITS,
            ),
            divisor_bits=sizes.peak,
        )
        quotient = divider.quotient
        capacities = loaded(
            m, self.table, Table.CAPACITY, depth=sizes.most.nodes, bits=sizes.capacity
        )
        capacity = read(m, capacities, node, when=1)
        peak = Signal(sizes.peak)
        heat = Signal(GAIN_BITS)
        share = Signal(WEIGHT_ONE.bit_length())
        heat_gain = Signal(2 * GAIN_BITS)
        certain = self.certain * TOKEN
        five_batches = staged(m, "five_batches", 5 * self.batch)
        # The allowance grows by a fraction for each token, which is carried as a remainder.
        step = Signal(sizes.peak)
        rest = Signal(len(five_batches))
        carried = Signal(len(five_batches))

        def divide(name: str, dividend: Value, divisor: Value, then: str, *ends: object) -> None:
            with m.State(name):
                m.d.comb += [
                    divider.start.eq(1),
                    divider.dividend.eq(dividend),
                    divider.divisor.eq(divisor),
                ]
                m.next = f"{name}_DIVIDING"
            with m.State(f"{name}_DIVIDING"), m.If(~divider.busy):
                m.d.sync += ends
                m.next = then

        with m.FSM() as steps:
            with m.State("IDLE"), m.If(self.start):
                m.d.sync += [node.eq(0), peak.eq(0)]
                m.next = "READ"
            with m.State("READ"):
                m.next = "FAIR"
            # The census answers while this first division runs.
            divide(
                "FAIR",
                self.all_wanted * capacity,
                self.settings.all_capacity,
                "PEAK",
                fair.eq(quotient + rule.NOISE),
            )
            divide(
                "PEAK",
                Mux(certain > fair, certain, fair) * rule.FULL_RATE,
                capacity,
                "HEAT",
                peak.eq(Mux(quotient > peak, quotient, peak)),
            )
            divide(
                "HEAT",
                beyond(self.expected, fair * 5 >> 2) * WEIGHT_ONE,
                fair,
                "SHARE",
                heat.eq(at_most(quotient, _MOST_GAIN)),
            )
            divide(
                "SHARE",
                self.expected * WEIGHT_ONE,
                self.batch * TOKEN,
                "GAIN",
                share.eq(quotient),
                heat_gain.eq((rule.HEAT_GAIN * (heat * heat))[exact_log2(WEIGHT_ONE) :]),
            )
            with m.State("GAIN"):
                m.d.comb += self.gain.valid.eq(1)
                m.d.sync += node.eq(node + 1)
                m.next = "READ"
                with m.If(node + 1 >= self.settings.nodes):
                    m.next = "APPROACH"
            divide(
                "APPROACH",
                rule.APPROACH_GAIN * WEIGHT_ONE * TOKEN,
                peak + TOKEN,
                "ALLOWANCE",
                self.approach_gain.eq(quotient),
            )
            divide(
                "ALLOWANCE",
                2 * peak,
                five_batches,
                "IDLE",
                step.eq(quotient),
                rest.eq(divider.remainder),
                carried.eq(0),
                self.approach_allowance.eq(TOKEN),
            )
        m.d.comb += [
            self.busy.eq(~steps.ongoing("IDLE")),
            self.gain.node.eq(node),
            self.gain.value.eq(at_most((share * 3 >> 1) + heat_gain, _MOST_GAIN)),
        ]
        carries = named(m, "carries", carried + rest >= five_batches)
        with m.If(self.next_token):
            m.d.sync += [
                carried.eq(carried + rest - Mux(carries, five_batches, 0)),
                self.approach_allowance.eq(self.approach_allowance + step + carries),
            ]
