"""Long division, a bit a cycle."""

from amaranth import Cat, Mux, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import named
from relayfab_hw.routing.parts.sizes import Sizes
from relayfab_hw.routing.parts.stepping import SteppedUnit, Stepper


class Divider(SteppedUnit):
    """`busy` for `quotient_bits` cycles after `start`. A quotient that is too large saturates."""

    def __init__(
        self, sizes: Sizes, *, dividend_bits: int, divisor_bits: int, quotient_bits: int
    ) -> None:
        super().__init__(
            sizes,
            {
                "start": In(1),
                "dividend": In(dividend_bits),
                "divisor": In(divisor_bits),
                "busy": Out(1),
                "quotient": Out(quotient_bits),
            },
        )

    def build_step(self, m: Stepper) -> None:
        digits = Signal.like(self.quotient)
        divisor, remainder = Signal(len(self.divisor)), Signal(len(self.divisor))
        left, overflows = Signal(range(len(digits) + 1)), Signal()
        step = named(m, "step", Cat(digits[-1], remainder))
        fits = m.cut("fits", step >= divisor)
        m.d.comb += [self.busy.eq(left.any()), self.quotient.eq(Mux(overflows, -1, digits))]
        with m.If(self.start):
            m.d.sync += [
                Cat(digits, remainder).eq(self.dividend),
                overflows.eq(self.dividend[len(digits) :] >= self.divisor),
                divisor.eq(self.divisor),
                left.eq(len(digits)),
            ]
        with m.Elif(self.busy):
            m.d.sync += [
                digits.eq(Cat(fits, digits)),
                remainder.eq(Mux(fits, step - divisor, step)),
                left.eq(left - 1),
            ]
