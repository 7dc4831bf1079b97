"""A cell for each level, and the rest shared: the guard against deadlock."""

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import index_bits, lowest, named, one_hot
from relayfab_hw.unit import Unit


class CellPool(Unit):
    """`cell` is the one that `take` gets for `level`: its own if free, else the lowest shared one.

    Level i may take a shared cell only while more than `headroom >> i` are free. `available` has
    a bit for each level. A cell that is given back but was not taken is ignored.
    """

    def __init__(self, *, cells: int, levels: int, headroom: int = 0) -> None:
        self._cells, self._levels, self._headroom = cells, levels, headroom
        super().__init__(
            {
                "available": Out(levels),
                "level": In(index_bits(levels)),
                "take": In(1),
                "cell": Out(index_bits(cells)),
                "give_back": In(1),
                "given": In(index_bits(cells)),
                "clear": In(1),
            }
        )

    def build(self, m: Module) -> None:
        taken = Signal(self._cells)
        own = named(m, "own_free", ~taken[: self._levels])
        shared = named(m, "shared_free", Cat(Const(0, self._levels), (~taken)[self._levels :]))
        free_shared = Signal(range(self._cells + 1), init=self._cells - self._levels)
        may_share = Cat(free_shared > self._headroom >> level for level in range(self._levels))
        m.d.comb += [
            self.available.eq(own | may_share),
            self.cell.eq(
                Mux(own.bit_select(self.level, 1), self.level, lowest(m, "shared", shared))
            ),
        ]
        held = named(m, "held", taken | one_hot(self.take, self.cell, self._cells))
        freed = named(m, "freed", held & one_hot(self.give_back, self.given, self._cells))
        took_shared = self.take & (self.cell >= self._levels)
        m.d.sync += [
            taken.eq(held & ~freed),
            free_shared.eq(
                free_shared - took_shared + (freed.any() & (self.given >= self._levels))
            ),
        ]
        with m.If(self.clear):
            m.d.sync += [taken.eq(0), free_shared.eq(free_shared.init)]
