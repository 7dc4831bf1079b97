"""Cells of which each level has one to itself and the rest are shared: the guard against deadlock."""

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import index_bits, lowest, named, one_hot
from relayfab_hw.unit import Unit


class CellPool(Unit):
    """`cell` is the one that `take` gets for `level`: its own if free, else the lowest shared one.

    `available` has a bit for each level, and `give_back` one for each cell.
    """

    def __init__(self, *, cells: int, levels: int) -> None:
        self._cells, self._levels = cells, levels
        super().__init__(
            {
                "available": Out(levels),
                "level": In(index_bits(levels)),
                "take": In(1),
                "cell": Out(index_bits(cells)),
                "give_back": In(cells),
            }
        )

    def build(self, m: Module) -> None:
        taken = Signal(self._cells)
        own = named(m, "own_free", ~taken[: self._levels])
        shared = named(m, "shared_free", Cat(Const(0, self._levels), ~taken[self._levels :]))
        m.d.comb += [
            self.available.eq(own | shared.any().replicate(self._levels)),
            self.cell.eq(Mux(own.bit_select(self.level, 1), self.level, lowest(m, "shared", shared))),
        ]
        m.d.sync += taken.eq((taken | one_hot(self.take, self.cell, self._cells)) & ~self.give_back)
