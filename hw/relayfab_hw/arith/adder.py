"""IEEE 754 single-precision addition."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import named
from relayfab_hw.unit import Unit
from relayfab_model.spec.numbers import FP32_INFINITY, FP32_NAN

_CUTS = ("sum", "aligned", "shift", "gap", "a", "raw", "normal", "larger")
"""Where registers go, in the order that they are added. With all, each step is one carry chain."""


def _unpack(m: Module, name: str, magnitude: Value) -> tuple[Value, Value]:
    """The exponent, 1 for a subnormal, and the significand above three bits for rounding."""
    normal = named(m, f"{name}_normal", magnitude[23:].any())
    exponent = named(m, f"{name}_exponent", magnitude[23:] | ~normal)
    return exponent, named(m, f"{name}_significand", Cat(Const(0, 3), magnitude[:23], normal))


def leading_zeros(m: Module, name: str, value: Value) -> tuple[Value, Value]:
    """(all are zero, how many lead), from those of its halves. Its length is a power of two."""
    if len(value) == 2:
        return value == 0, ~value[1]
    half = len(value) // 2
    low_empty, low = leading_zeros(m, f"{name}0", value[:half])
    high_empty, high = leading_zeros(m, f"{name}1", value[half:])
    high_empty = named(m, f"{name}_upper_empty", high_empty)
    return low_empty & high_empty, Cat(Mux(high_empty, low, high), high_empty)


class Adder(Unit):
    """Rounds to nearest even, keeps subnormals, and gives one canonical NaN.

    With no `latency` it is combinational. Otherwise it has so many stages, moved by `advance`.
    """

    def __init__(self, *, latency: int = 0) -> None:
        self._latency = latency
        self.clocked = latency > 0
        advance = {"advance": In(1)} if latency else {}
        super().__init__({"a": In(32), "b": In(32), "sum": Out(32), **advance})

    def _cut(self, m: Module, **values: Value) -> list[Value]:
        """The values as the next step sees them. The first names the place."""
        place, passed = next(iter(values)), []
        stages = (place in _CUTS[: self._latency]) + (place == "sum") * max(
            0, self._latency - len(_CUTS)
        )
        for name, value in values.items():
            for stage in range(stages):
                register = Signal(len(value), name=f"{name}_after_{place}_{stage}", reset_less=True)
                with m.If(self.advance):
                    m.d.sync += register.eq(value)
                value = register
            passed.append(value if isinstance(value, Signal) else named(m, f"{name}_now", value))
        return passed

    def build(self, m: Module) -> None:
        a, b = self._cut(m, a=self.a, b=self.b)
        swap = named(m, "swap", a[:31] < b[:31])
        large, small, subtract = self._cut(
            m, larger=Mux(swap, b, a), smaller=Mux(swap, a, b)[:31], subtract=a[31] ^ b[31]
        )

        exponent, large_bits = _unpack(m, "larger", large[:31])
        small_exponent, small_bits = _unpack(m, "smaller", small)
        apart = named(m, "apart", (exponent - small_exponent)[:8])
        invalid = (large[:31] > FP32_INFINITY) | (subtract & (small == FP32_INFINITY))
        gap, large_bits, small_bits, exponent, flags = self._cut(
            m,
            gap=Mux(apart[5:].any(), 31, apart[:5]),
            large_bits=large_bits,
            small_bits=small_bits,
            exponent=exponent,
            flags=Cat(subtract, large[31], invalid),
        )

        shifted = named(m, "shifted", Cat(Const(0, 31), small_bits) >> gap)
        aligned, large_bits, exponent, flags = self._cut(
            m,
            aligned=shifted[31:] | shifted[:31].any(),
            large_bits=large_bits,
            exponent=exponent,
            flags=flags,
        )
        addend = Mux(flags[0], ~Cat(aligned, Const(0, 1)), aligned)
        # The leading one will go to bit 27, unless that would take the exponent below a
        # subnormal's: a marker that many places down stops the count.
        raw, exponent, flags, marker = self._cut(
            m,
            raw=(Cat(1, large_bits) + Cat(flags[0], addend))[1:29],
            exponent=exponent,
            flags=flags,
            marker=Mux(exponent[5:].any(), 0, Const(1 << 31) >> exponent[:5]),
        )

        _, zeros = leading_zeros(m, "lead", named(m, "marked", Cat(Const(0, 4), raw) | marker))
        shift, raw, exponent, flags = self._cut(
            m, shift=zeros, raw=raw, exponent=exponent, flags=flags
        )
        normal, field, flags = self._cut(
            m,
            normal=(raw << shift)[:28],
            field=(exponent - shift)[:8],
            flags=Cat(flags, raw == 0, exponent == 0xFF),
        )

        # The leading one adds itself to the exponent field, and so does a carry from rounding.
        subtract, negative, invalid, zero, infinite = flags
        round_up = normal[3] & (normal[:3].any() | normal[4])
        rounded = named(
            m, "rounded", Cat(normal[4:27], field) + Cat(round_up, Const(0, 22), normal[27])
        )
        overflows = named(m, "overflows", infinite | (normal[27] & (field == 0xFE)))
        finite = Mux(overflows, FP32_INFINITY, rounded[:31])
        signed = Cat(Mux(zero, 0, finite), negative & ~(zero & subtract))
        (result,) = self._cut(m, sum=Mux(invalid, FP32_NAN, signed))
        m.d.comb += self.sum.eq(result)
