"""Long division, a bit a cycle."""

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import named
from relayfab_hw.unit import Unit

_LEAP = 4


class Divider(Unit):
    """`busy` from the cycle after `start` until the results stand.

    Most quotients are far shorter than they could be, so runs of zeros are passed in leaps.
    """

    def __init__(self, *, dividend_bits: int, divisor_bits: int) -> None:
        super().__init__(
            {
                "start": In(1),
                "dividend": In(dividend_bits),
                "divisor": In(divisor_bits),
                "busy": Out(1),
                "quotient": Out(dividend_bits),
                "remainder": Out(divisor_bits),
            }
        )

    def build(self, m: Module) -> None:
        digits, remainder = self.quotient, self.remainder
        divisor = Signal(len(remainder))
        left = Signal(range(len(digits) + 1))
        step = named(m, "step", Cat(digits[-1], remainder))
        leap = named(m, "leap", Cat(digits[-_LEAP:], remainder))
        fits = named(m, "fits", step >= divisor)
        m.d.comb += self.busy.eq(left.any())
        with m.If(self.start):
            m.d.sync += [
                digits.eq(self.dividend),
                divisor.eq(self.divisor),
                remainder.eq(0),
                left.eq(len(digits)),
            ]
        with m.Elif((left >= _LEAP) & (leap < divisor)):
            m.d.sync += [
                digits.eq(Cat(Const(0, _LEAP), digits)),
                remainder.eq(leap),
                left.eq(left - _LEAP),
            ]
        with m.Elif(self.busy):
            m.d.sync += [
                digits.eq(Cat(fits, digits)),
                remainder.eq(Mux(fits, step - divisor, step)),
                left.eq(left - 1),
            ]
