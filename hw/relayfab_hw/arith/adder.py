"""IEEE 754 single-precision addition."""

from amaranth import Cat, Const, Module, Mux, Value
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import named
from relayfab_hw.unit import Unit
from relayfab_model.spec.numbers import FP32_INFINITY, FP32_NAN


def _unpack(m: Module, name: str, magnitude: Value) -> tuple[Value, Value]:
    """The exponent, 1 for a subnormal, and the significand above three bits for rounding."""
    normal = named(m, f"{name}_normal", magnitude[23:].any())
    exponent = named(m, f"{name}_exponent", magnitude[23:] | ~normal)
    return exponent, named(m, f"{name}_significand", Cat(Const(0, 3), magnitude[:23], normal))


def _leading_zeros(m: Module, value: Value) -> Value:
    """By halving: each step looks at the upper half of what is left."""
    rest, digits = Cat(Const(0, 32 - len(value)), value), []
    for half in (16, 8, 4, 2, 1):
        digits.append(named(m, f"upper_{half}_zero", rest[half:] == 0))
        rest = named(m, f"rest_{half}", Mux(digits[-1], rest[:half], rest[half:]))
    return Cat(reversed(digits))


class Adder(Unit):
    """Combinational. Rounds to nearest even, keeps subnormals, and gives one canonical NaN."""

    clocked = False

    def __init__(self) -> None:
        super().__init__({"a": In(32), "b": In(32), "sum": Out(32)})

    def build(self, m: Module) -> None:
        swap = named(m, "swap", self.a[:31] < self.b[:31])
        large = named(m, "larger", Mux(swap, self.b, self.a))
        small = named(m, "smaller", Mux(swap, self.a, self.b)[:31])
        subtract = named(m, "subtract", self.a[31] ^ self.b[31])
        exponent, large_bits = _unpack(m, "larger", large[:31])
        small_exponent, small_bits = _unpack(m, "smaller", small)

        gap = named(m, "gap", (exponent - small_exponent)[:8])
        shifted = named(m, "shifted", Cat(Const(0, 27), small_bits) >> Mux(gap > 27, 27, gap[:5]))
        aligned = named(m, "aligned", shifted[27:] | shifted[:27].any())
        raw = named(m, "raw", Mux(subtract, large_bits - aligned, large_bits + aligned)[:28])

        # Bring the leading one to bit 27, unless that would take the exponent below a subnormal's.
        zeros = named(m, "leading_zeros", _leading_zeros(m, raw))
        shift = named(m, "shift", Mux(zeros > exponent, exponent[:5], zeros))
        normal = named(m, "normalised", (raw << shift)[:28])
        # The leading one adds itself to the exponent field, and so does a carry from rounding.
        field = (exponent - shift)[:8]
        round_up = normal[3] & (normal[:3].any() | normal[4])
        rounded = named(m, "rounded", Cat(Const(0, 23), field) + normal[4:] + round_up)

        with m.If((large[:31] > FP32_INFINITY) | (subtract & (small == FP32_INFINITY))):
            m.d.comb += self.sum.eq(FP32_NAN)
        with m.Elif(raw == 0):
            m.d.comb += self.sum.eq(Cat(Const(0, 31), large[31] & ~subtract))
        with m.Elif((exponent == 0xFF) | (rounded >= FP32_INFINITY)):
            m.d.comb += self.sum.eq(Cat(Const(FP32_INFINITY, 31), large[31]))
        with m.Else():
            m.d.comb += self.sum.eq(Cat(rounded[:31], large[31]))
