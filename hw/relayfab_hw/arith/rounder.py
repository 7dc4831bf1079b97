"""Between FP32 and BF16."""

from amaranth import Cat, Const, Module, Mux, Value
from amaranth.lib.wiring import In, Out

from relayfab_hw.unit import Unit
from relayfab_model.spec.numbers import BF16_INFINITY, BF16_NAN, FP32_INFINITY, FP32_NAN


def widen(bf16: Value) -> Value:
    return Cat(Const(0, 16), bf16)


def canonical(bf16: Value) -> Value:
    return Mux(bf16[:15] > BF16_INFINITY, BF16_NAN, bf16)


def canonical_values(flit: Value, value_bits: int) -> Value:
    values = (flit.word_select(index, value_bits) for index in range(len(flit) // value_bits))
    if value_bits == 32:
        return Cat(Mux(fp32[:31] > FP32_INFINITY, FP32_NAN, fp32) for fp32 in values)
    return Cat(map(canonical, values))


def rounds_up(fp32: Value) -> Value:
    """To nearest, ties to even."""
    return fp32[15] & (fp32[:15].any() | fp32[16])


class Rounder(Unit):
    """Combinational."""

    clocked = False

    def __init__(self) -> None:
        super().__init__({"fp32": In(32), "bf16": Out(16)})

    def build(self, m: Module) -> None:
        rounded = self.fp32[16:] + rounds_up(self.fp32)
        m.d.comb += self.bf16.eq(Mux(self.fp32[:31] > FP32_INFINITY, BF16_NAN, rounded))
