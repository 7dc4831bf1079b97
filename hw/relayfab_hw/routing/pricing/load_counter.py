"""Counts the copies that this source has planned for each link in this round."""

from amaranth import Cat, Const, Mux, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import named
from relayfab_hw.routing.parts.sizes import Sizes
from relayfab_hw.routing.parts.stepping import SteppedUnit, Stepper
from relayfab_hw.routing.parts.steps import at_most
from relayfab_hw.routing.ports import rows_stream
from relayfab_model.spec.rounds import LOAD_BITS, MAX_LOAD


class LoadCounter(SteppedUnit):
    """`leaving` from the cycle after `send` until the last of `loads` is taken.

    A node's counts are cleared as it is `priced`. No link is a `branch` twice in two cycles.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(
            sizes,
            {
                "nodes": In(sizes.nodes),
                "priced": In(sizes.priced),
                "branch": In(sizes.branch),
                "send": In(1),
                "leaving": Out(1),
                "loads": Out(rows_stream(sizes.most.degree)),
            },
        )

    def build_step(self, m: Stepper) -> None:
        sizes, loads, priced = self._sizes, self.loads, self.priced
        counted = Signal(sizes.branch)
        node, has_more, is_last = Signal(sizes.node), Signal(), Signal()
        moves = named(m, "moves", ~loads.valid | loads.ready)
        at_end = m.cut("at_end", node + 1 >= self.nodes)
        m.d.sync += counted.eq(self.branch)
        with m.If(moves):
            m.d.sync += [loads.valid.eq(has_more), is_last.eq(at_end)]
            with m.If(has_more):
                m.d.sync += [node.eq(Mux(at_end, 0, node + 1)), has_more.eq(~at_end)]
        with m.If(self.send):
            m.d.sync += has_more.eq(1)

        asked = named(m, "asked", Mux(has_more, node, self.branch.tail))
        written = named(m, "written", Mux(priced.valid, priced.node, counted.tail))
        bits, counts = min(sizes.tokens, LOAD_BITS), []
        for port in range(sizes.most.degree):
            value = Signal(bits, name=f"value_{port}")
            write = priced.valid | (counted.valid & (counted.port == port))
            column = m.table(
                f"counts_{port}",
                depth=sizes.most.nodes,
                write=write,
                address=written,
                value=value,
            )
            count = m.read(column, asked, when=moves)
            more = at_most(m, f"more_{port}", count + 1, MAX_LOAD)
            m.d.comb += value.eq(Mux(priced.valid, 0, more))
            counts.append(Cat(count, Const(0, LOAD_BITS - bits)))
        m.d.comb += loads.payload.eq(Mux(loads.valid, Cat(*counts, is_last), 0))
        m.d.comb += self.leaving.eq(has_more | loads.valid)
