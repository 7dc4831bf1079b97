"""The arithmetic of pricing, for one port of every node."""

from amaranth import Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import delayed, named
from relayfab_hw.relay.parts.header import get
from relayfab_hw.routing.parts.sizes import LEVEL_BITS, SHIFT_BITS, SLOPE_BITS, TOTAL_BITS, Sizes
from relayfab_hw.routing.parts.stepping import SteppedUnit, Stepper
from relayfab_hw.routing.parts.steps import at_most, staged
from relayfab_hw.routing.parts.tables import loaded_column
from relayfab_hw.routing.ports import TABLE_WRITE
from relayfab_model.spec import prices
from relayfab_model.spec import tree_builder as spec
from relayfab_model.spec.rounds import LOAD_BITS

VALUE_STAGE, LEVEL_STAGE = 4, 5
_HEIGHT_BITS = (prices.MAX_LEVEL + prices.MAX_DROP).bit_length()

PASS = data.StructLayout(
    {
        "adds": 1,
        "from_zero": 1,
        "at_start": 1,
        "peak": TOTAL_BITS,
        "shift": SHIFT_BITS,
        "slope": SLOPE_BITS,
        "highest": _HEIGHT_BITS,
    }
)
"""What stands throughout a pass over the nodes."""


class PortPricer(SteppedUnit):
    """`value` and `level` are of the `node` so many stages before.

    In a pass that `adds`, `value` is the link's new total, which `store` keeps. In any other it is
    the link's height: its start, less its drop, plus `MAX_DROP`. One multiplier serves both.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(
            sizes,
            {
                "table": In(TABLE_WRITE),
                "port": In(sizes.port),
                "task": In(PASS),
                "node": In(sizes.node),
                "copies": In(LOAD_BITS),
                "value": Out(TOTAL_BITS),
                "store": In(1),
                "stored_node": In(sizes.node),
                "noise": In(max(1, prices.NOISE_BITS)),
                "level": Out(LEVEL_BITS),
            },
        )

    def build_step(self, m: Stepper) -> None:
        nodes, task = self._sizes.most.nodes, self.task
        terms = loaded_column(
            m.always, self.table, spec.Table.TERMS, self.port, depth=nodes, bits=spec.DATA_BITS
        )
        totals = m.table(
            "totals", depth=nodes, write=self.store, address=self.stored_node, value=self.value
        )
        word, total = (m.read(each, self.node) for each in (terms, totals))
        stride = get(word, spec.TERMS_STRIDE)
        room = m.cut("room", task.peak + prices.STRIDE_ONE - total - stride)
        gap = Mux(room[-1], 0, (room[:TOTAL_BITS] >> task.shift)[: prices.GAP_BITS])
        amount = staged(m, "amount", Mux(task.adds, staged(m, "last_copies", self.copies), gap))
        rate = staged(m, "rate", Mux(task.adds, stride, task.slope))

        product = staged(m, "product", amount * rate)

        before = delayed(m, "before", Mux(task.from_zero, 0, total), 2, reset=False)
        is_up = delayed(m, "is_up", stride.any(), 2, reset=False)
        start = delayed(m, "start", get(word, spec.TERMS_START), 2, reset=False)
        added = at_most(m, "added", before + product, prices.MAX_TOTAL)
        drop = m.cut("drop", at_most(m, "drop", product[prices.GAP_BITS :], prices.MAX_DROP))
        height = Mux(is_up, (start + prices.MAX_DROP - drop)[:_HEIGHT_BITS], 0)
        m.d.comb += self.value.eq(staged(m, "last_value", Mux(task.adds, added, height)))

        start = staged(m, "late_start", start)
        fallen = m.cut("fallen", self.value[:_HEIGHT_BITS] + prices.TOP_LEVEL - task.highest)
        floor = named(m, "floor", start - prices.FALL)
        shared = Signal(LEVEL_BITS, reset_less=True)
        m.d.sync += shared.eq(Mux(task.at_start, start, Mux(fallen > floor, fallen, floor)))

        noisy = m.cut("noisy", shared + self.noise)
        m.d.comb += self.level.eq(at_most(m, "level", noisy, prices.MAX_LEVEL))
