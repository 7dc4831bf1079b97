"""Sets every link's level for a round, a node's links in each cycle."""

from amaranth import Cat, Const, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import highest, named, times
from relayfab_hw.routing.parts.minimum import Entrant, thinned
from relayfab_hw.routing.parts.sizes import (
    ROUND_BITS,
    SALT_BITS,
    SLOPE_BITS,
    STEEPNESS_BITS,
    TOTAL_BITS,
    Sizes,
)
from relayfab_hw.routing.parts.stepping import SteppedUnit, Stepper
from relayfab_hw.routing.parts.steps import staged
from relayfab_hw.routing.ports import TABLE_WRITE, rows_stream
from relayfab_hw.routing.pricing.divider import Divider
from relayfab_hw.routing.pricing.port_pricer import LEVEL_STAGE, PASS, VALUE_STAGE, PortPricer
from relayfab_model.spec import prices
from relayfab_model.spec.rounds import LOAD_BITS

_HALF_SALT = SALT_BITS // 2


class Pricer(SteppedUnit):
    """`busy` from the cycle after `start`, by when `round`, `steepness` and `salt` must stand.

    Round 0 takes one pass over the nodes. A later one takes three: to add `sums` to the totals and
    find their peak, to find the highest link, and to set the levels. It waits after the first
    while this node's own loads are still `leaving`.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(
            sizes,
            {
                "table": In(TABLE_WRITE),
                "nodes": In(sizes.nodes),
                "start": In(1),
                "round": In(ROUND_BITS),
                "steepness": In(STEEPNESS_BITS),
                "salt": In(SALT_BITS),
                "leaving": In(1),
                "sums": In(rows_stream(sizes.most.degree)),
                "busy": Out(1),
                "priced": Out(sizes.priced),
            },
        )

    def build_step(self, m: Stepper) -> None:
        sizes = self._sizes
        task, node, enters = Signal(PASS), Signal(sizes.nodes), Signal()
        valid = [enters, *(Signal(name=f"valid_{n + 1}") for n in range(LEVEL_STAGE))]
        nodes = [node]
        for stage in range(LEVEL_STAGE):
            m.d.sync += valid[stage + 1].eq(valid[stage])
            nodes.append(staged(m, f"node_{stage + 1}", nodes[-1]))

        ports = [PortPricer(sizes) for _ in range(sizes.most.degree)]
        noises = self._noises(m, valid[VALUE_STAGE])
        for number, port in enumerate(ports):
            m.add(f"port_{number}", port)
            m.d.comb += [
                port.table.eq(self.table),
                port.port.eq(number),
                port.task.eq(task),
                port.node.eq(node),
                port.copies.eq(self.sums.p.data.word_select(number, LOAD_BITS)),
                port.store.eq(valid[VALUE_STAGE] & task.adds),
                port.stored_node.eq(nodes[VALUE_STAGE]),
                port.noise.eq(noises[number]),
                self.priced.levels[number].eq(port.level),
            ]

        inverted = [Entrant(Const(1), ~port.value, Const(0, 1)) for port in ports]
        (largest,) = thinned(m, "largest", inverted, 1)
        in_row, most = staged(m, "in_row", ~largest.key), Signal(TOTAL_BITS)
        with m.If(valid[LEVEL_STAGE] & m.cut("is_more", in_row > most)):
            m.d.sync += most.eq(in_row)
        is_empty = named(m, "is_empty", ~Cat(valid[1:]).any())
        sets = self._passes(m, task, node, enters, is_empty, most)
        m.d.comb += self.priced.valid.eq(valid[LEVEL_STAGE] & sets)
        m.d.comb += self.priced.node.eq(nodes[LEVEL_STAGE])

    def _noises(self, m: Stepper, steps: Value) -> list[Signal]:
        """`prices.noise` of one node after another, by adding."""
        factor, base = self.salt[_HALF_SALT:], Signal(_HALF_SALT)
        m.d.sync += base.eq(Mux(steps, base + factor.shift_left(prices.PORT_BITS), self.salt))
        noises = []
        for port in range(self._sizes.most.degree):
            offset = staged(m, f"offset_{port}", times(factor, port)[:_HALF_SALT])
            top = (base + offset)[_HALF_SALT - prices.NOISE_BITS : _HALF_SALT]
            noises.append(staged(m, f"noise_{port}", top))
        return noises

    def _passes(
        self, m: Stepper, task: Signal, node: Signal, enters: Signal, is_empty: Value, most: Signal
    ) -> Value:
        """Returns whether the pass under way sets the levels."""
        sums = self.sums
        dividend = self.steepness.shift_left(prices.GAP_BITS)
        divider = Divider(
            self._sizes,
            dividend_bits=len(dividend),
            divisor_bits=prices.GAP_BITS,
            quotient_bits=SLOPE_BITS,
        )
        m.add("divider", divider)
        scaled = m.cut("scaled", (task.peak >> task.shift)[: prices.GAP_BITS])
        m.d.comb += [divider.dividend.eq(dividend), divider.divisor.eq(Mux(scaled, scaled, 1))]
        shift = highest(m, "shift", Cat(1, most[prices.GAP_BITS :]))
        is_within = m.cut("is_within", node < self.nodes)
        with m.If(enters):
            m.d.sync += node.eq(node + 1)

        def pass_then(state: str) -> Value:
            """The pass starts from node 0, and ends when its pipeline is empty."""
            m.d.comb += enters.eq(is_within)
            with m.If(~is_within & is_empty):
                m.d.sync += [node.eq(0), most.eq(0)]
                m.go_to(state)
            return ~is_within & is_empty

        with m.FSM() as steps:
            with m.State("IDLE"), m.If(self.start):
                m.go_to("BEGIN")
            with m.State("BEGIN"):
                m.d.sync += [task.at_start.eq(self.round == 0), task.from_zero.eq(self.round == 1)]
                m.d.sync += [task.adds.eq(self.round != 0), most.eq(0)]
                m.go_to("ADD")
                with m.If(self.round == 0):
                    m.go_to("SET")
            # Rows beyond the group's are the padding of a flit.
            with m.State("ADD"):
                m.d.comb += [sums.ready.eq(1), enters.eq(sums.valid & is_within)]
                with m.If(sums.valid & sums.p.last):
                    m.go_to("PEAK")
            with m.State("PEAK"), m.If(is_empty & ~self.leaving):
                m.d.sync += [task.peak.eq(most), task.shift.eq(shift), task.adds.eq(0)]
                m.d.sync += [node.eq(0), most.eq(0)]
                m.go_to("SCALE")
            with m.State("SCALE"):
                m.d.comb += divider.start.eq(1)
                m.go_to("DIVIDE")
            with m.State("DIVIDE"), m.If(~divider.busy):
                m.d.sync += task.slope.eq(divider.quotient)
                m.go_to("RANK")
            with m.State("RANK"), m.If(pass_then("SET")):
                m.d.sync += task.highest.eq(most)
            with m.State("SET"):
                pass_then("IDLE")
        m.d.comb += self.busy.eq(~steps.ongoing("IDLE"))
        return steps.ongoing("SET")
