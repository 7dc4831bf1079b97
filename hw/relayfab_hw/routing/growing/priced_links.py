"""The group's links, and what each costs this source now."""

from amaranth import Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import named, select
from relayfab_hw.routing.growing.bank import Bank, arrival_layout
from relayfab_hw.routing.parts.sizes import USE_STEP_BITS, Sizes
from relayfab_hw.routing.parts.stepping import SteppedUnit, Stepper
from relayfab_hw.routing.parts.steps import at_most, staged
from relayfab_hw.routing.ports import TABLE_WRITE
from relayfab_model.spec import prices


class PricedLinks(SteppedUnit):
    """A cycle after `address`, `row` has that node's links out, or with `inward` its links in.

    Software puts each link in a bank that no other link out of its tail or into its head has, so
    either set is read, or written, in one cycle. `tail` is where the link in bank `via` comes
    from. With `take`, that link is a `branch` in the next cycle, and dearer in the one after.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(
            sizes,
            {
                "table": In(TABLE_WRITE),
                "position": In(sizes.node),
                "use_step": In(USE_STEP_BITS),
                "priced": In(sizes.priced),
                "address": In(sizes.node),
                "inward": In(1),
                "row": Out(data.ArrayLayout(sizes.link, sizes.most.degree)),
                "via": In(sizes.port),
                "tail": Out(sizes.node),
                "take": In(1),
                "branch": Out(sizes.branch),
            },
        )

    def build_step(self, m: Stepper) -> None:
        sizes, branch = self._sizes, self.branch
        banks = [Bank(sizes) for _ in range(sizes.most.degree)]
        address = m.cut("own_address", Mux(self.priced.valid, self.priced.node, self.address))
        node = staged(m, "node", address)
        is_pricing = Signal()
        levels = staged(m, "levels", self.priced.levels)
        by_port = list(self.priced.levels.shape()(levels))

        layout = arrival_layout(sizes)
        arrival = named(m, "arrival", select(self.via, [each.arrival.as_value() for each in banks]))
        taken, head = layout(staged(m, "taken", arrival)), staged(m, "taken_head", node)
        via = staged(m, "taken_via", self.via)
        widest = self.use_step.shift_left(prices.USUAL_USE_SHIFT)
        whole = named(m, "whole_step", widest >> taken.use_shift)
        step = m.cut("step", Mux(taken.tail == self.position, whole[1:], whole))
        dearer = m.cut("dearer", at_most(m, "dearer", taken.level + step, prices.MAX_LEVEL))
        m.d.sync += [is_pricing.eq(self.priced.valid), branch.valid.eq(self.take)]
        m.d.comb += [branch.tail.eq(taken.tail), branch.port.eq(taken.port)]
        m.d.comb += self.tail.eq(layout(arrival).tail)

        for number, bank in enumerate(banks):
            m.add(f"bank_{number}", bank)
            m.d.comb += [
                bank.table.eq(self.table),
                bank.number.eq(number),
                bank.address.eq(address),
                bank.inward.eq(self.inward),
                self.row[number].eq(bank.link),
                bank.write.eq(Mux(is_pricing, bank.link.up, branch.valid & (via == number))),
                bank.change.tail.eq(Mux(is_pricing, node, taken.tail)),
                bank.change.head.eq(Mux(is_pricing, bank.link.end, head)),
                bank.change.level.eq(Mux(is_pricing, select(bank.link.port, by_port), dearer)),
            ]
