"""The toll on each node, from what it is expected to take beyond its fair share."""

from amaranth import Cat, Const, Module, Mux, Value
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from relayfab_hw.logic import any_of, delayed, named, read, table
from relayfab_hw.routing.parts.sizes import TOLL_BITS, Sizes
from relayfab_hw.routing.parts.steps import at_most, beyond, staged
from relayfab_hw.unit import Unit
from relayfab_model.spec import tree_rule as rule

_FRACTION_BITS = exact_log2(rule.TOLL_GAIN * rule.WEIGHT_ONE)


class Tolls(Unit):
    """A token can change many tolls, so this divider has a stage for each of a toll's few bits.

    `fair` comes with a node's first `expected` of a batch, and is kept for the revisions.
    """

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        super().__init__(
            {
                "expected": In(sizes.by_node(sizes.expected)),
                "is_first": In(1),
                "fair": In(sizes.fair),
                "toll": Out(sizes.by_node(TOLL_BITS)),
                "busy": Out(1),
            }
        )

    def build(self, m: Module) -> None:
        sizes, given = self._sizes, self.expected
        shares = table(
            m,
            "shares",
            depth=sizes.most.nodes,
            write=given.valid & self.is_first,
            address=given.node,
            value=self.fair,
        )
        valid = [given.valid]
        for stage in range(TOLL_BITS + 3):
            valid.append(delayed(m, f"valid_{stage}", valid[-1], 1))
        share = read(m, shares, staged(m, "node", given.node), when=valid[1])
        excess = staged(m, "excess", beyond(delayed(m, "value", given.value, 2), share))
        fair = staged(m, "fair_0", share)

        # The first digit says that the toll is at its most, and then the others do not count.
        digits: Value = Const(0, 0)
        remainder: Value = excess
        for stage in range(1, TOLL_BITS + 1):
            divisor = fair << (TOLL_BITS - 1 - _FRACTION_BITS)
            fits = named(m, f"fits_{stage}", remainder >= divisor)
            left = Mux(fits, remainder - divisor, remainder)[: len(divisor)]
            remainder = staged(m, f"remainder_{stage}", left) << 1
            digits = staged(m, f"digits_{stage}", Cat(fits, digits))
            fair = staged(m, f"fair_{stage}", fair)
        m.d.comb += [
            self.toll.valid.eq(valid[-1]),
            self.toll.node.eq(delayed(m, "toll_node", given.node, len(valid) - 1)),
            self.toll.value.eq(at_most(digits, rule.MAX_TOLL * rule.WEIGHT_ONE)),
            self.busy.eq(any_of(valid)),
        ]
