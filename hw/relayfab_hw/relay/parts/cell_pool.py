"""A cell for each level, and the rest shared: the guard against deadlock."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import index_bits, index_of, lowest_alone, named, one_hot, stepped
from relayfab_hw.unit import Unit


class CellPool(Unit):
    """`cell` is the one that `take` gets for `level`: its own if free, else the lowest shared one.

    Level i may take a shared cell only while more than `headroom >> i // batches` are free.
    `available` and `own_is_free` have a bit for each level. A cell that is given back but was not
    held when the cycle began is ignored.
    """

    def __init__(self, *, cells: int, levels: int, headroom: int = 0, batches: int = 1) -> None:
        self._batches = batches
        self._cells, self._levels, self._headroom = cells, levels, headroom
        super().__init__(
            {
                "available": Out(levels),
                "own_is_free": Out(levels),
                "level": In(index_bits(levels)),
                "take": In(1),
                "cell": Out(index_bits(cells)),
                "give_back": In(1),
                "given": In(index_bits(cells)),
                "clear": In(1),
            }
        )

    def build(self, m: Module) -> None:
        cells, levels, taken = self._cells, self._levels, Signal(self._cells)
        own = named(m, "own_free", ~taken[:levels])
        has_own = named(m, "has_own", own.bit_select(self.level, 1))
        shareable = (1 << cells) - (1 << levels)
        shared = lowest_alone(m, "shared", ~taken & shareable)
        free_shared = Signal(range(cells + 1), init=cells - levels)
        may_share = Cat(
            free_shared > self._headroom >> level // self._batches for level in range(levels)
        )
        m.d.comb += [
            self.own_is_free.eq(own),
            self.available.eq(own | may_share),
            self.cell.eq(Mux(has_own, self.level, index_of(m, "shared_cell", shared))),
        ]
        taking = Mux(self.take, one_hot(has_own, self.level, cells) | Mux(has_own, 0, shared), 0)
        freed = named(m, "freed", taken & one_hot(self.give_back, self.given, cells))
        shared_back = named(m, "shared_back", (freed & shareable).any())
        m.d.sync += [
            taken.eq(taken & ~freed | taking),
            free_shared.eq(stepped(free_shared, up=shared_back, down=self.take & ~has_own)),
        ]
        with m.If(self.clear):
            m.d.sync += [taken.eq(0), free_shared.eq(free_shared.init)]
