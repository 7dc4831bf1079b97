"""IEEE 754 multiplication of a single-precision gate by a value."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from relayfab_hw.arith.adder import leading_zeros
from relayfab_hw.logic import named, stage
from relayfab_hw.unit import Unit
from relayfab_model.spec.numbers import FP32_INFINITY, FP32_NAN

_UNDERFLOW_BITS = 26
"""A product that is so many places below the normal range rounds to zero."""
_PIECE_BITS = 18
"""What one multiplier of an FPGA takes. The pieces' products are added in the next stage."""


def _unpack(m: Module, name: str, number: Value) -> tuple[Value, Value, Value, Value]:
    """The exponent, 1 for a subnormal; the significand; whether it is infinite; or a NaN."""
    fraction, field = number[:-9], number[-9:-1]
    normal, special = named(m, f"{name}_normal", field.any()), field.all()
    exponent, significand = field | ~normal, Cat(fraction, normal)
    return exponent, significand, special & ~fraction.any(), special & fraction.any()


class Multiplier(Unit):
    """`value` is BF16 or FP32. Rounds to nearest even, keeps subnormals, and gives one NaN.

    It has `MULTIPLIER_STAGES` stages, moved by `advance`.
    """

    def __init__(self, *, value_bits: int) -> None:
        super().__init__(
            {"gate": In(32), "value": In(value_bits), "advance": In(1), "product": Out(32)}
        )

    def build(self, m: Module) -> None:
        a_exponent, a_bits, a_infinite, a_nan = _unpack(m, "gate", self.gate)
        b_exponent, b_bits, b_infinite, b_nan = _unpack(m, "value", self.value)
        with m.If(self.advance):
            unpacked = stage(
                m,
                "unpacked",
                a=a_bits,
                b=b_bits,
                exponents=a_exponent + b_exponent,
                sign=self.gate[-1] ^ self.value[-1],
                infinite=a_infinite | b_infinite,
                nan=a_nan | b_nan,
            )
            flags = "sign infinite nan"
            a, b = unpacked["a"], unpacked["b"]
            pieces = {"low": a[:_PIECE_BITS] * b, "high": a[_PIECE_BITS:] * b}
            raw = stage(m, "raw", unpacked, f"exponents {flags}", **pieces)
        bits, low = len(a) + len(b), raw["low"]
        upper = low[_PIECE_BITS:] + raw["high"]
        raw["bits"] = named(m, "whole", Cat(low[:_PIECE_BITS], upper)[:bits])
        padding = Const(0, (1 << (bits - 1).bit_length()) - bits)
        empty, zeros = leading_zeros(m, "lead", named(m, "padded", Cat(padding, raw["bits"])))
        # How far the top bit's place is above the smallest normal number's.
        room = Signal(range(-256, 512))
        with m.If(self.advance):
            counted = stage(m, "counted", raw, f"bits {flags}", zeros=zeros, zero=empty)
            m.d.sync += room.eq(raw["exponents"] - 127)

        flags += " zero"
        field = named(m, "field", room - counted["zeros"])
        least = named(m, "least", room + _UNDERFLOW_BITS)
        shift = Mux(field < 0, Mux(least < 0, 0, least), counted["zeros"] + _UNDERFLOW_BITS)
        width = bits + _UNDERFLOW_BITS
        with m.If(self.advance):
            placed = stage(
                m,
                "placed",
                counted,
                f"bits {flags}",
                shift=shift[: width.bit_length()],
                field=Mux(field < 0, 0, field)[:9],
            )
        shifted = named(m, "shifted", (placed["bits"] << placed["shift"])[:width])
        below_guard = named(m, "below_guard", Const((1 << width - 25) - 1) >> placed["shift"])
        with m.If(self.advance):
            normal = stage(
                m,
                "normal",
                placed,
                f"field {flags}",
                significand=shifted[-24:],
                guard=shifted[-25],
                sticky=(placed["bits"] & below_guard).any(),
                large=placed["field"] >= 0xFE,
            )

        # The leading one adds itself to the exponent field, and so does a carry from rounding.
        significand, zero, infinite = (normal[each] for each in ("significand", "zero", "infinite"))
        round_up = normal["guard"] & (normal["sticky"] | significand[0])
        increment = Cat(round_up, Const(0, 22), significand[23])
        rounded = named(m, "rounded", (Cat(significand[:23], normal["field"]) + increment)[:31])
        magnitude = Mux(zero, 0, Mux(infinite | normal["large"], FP32_INFINITY, rounded))
        invalid = normal["nan"] | (infinite & zero)
        with m.If(self.advance):
            product = Mux(invalid, FP32_NAN, Cat(magnitude[:31], normal["sign"]))
            done = stage(m, "done", product=product)
        m.d.comb += self.product.eq(done["product"])
