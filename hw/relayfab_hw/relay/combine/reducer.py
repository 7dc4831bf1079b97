"""The reduction unit: chunks in, one after another; FP32 sums inside; one chunk out."""

from itertools import pairwise

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from relayfab_hw.arith.adder import Adder
from relayfab_hw.arith.rounder import Rounder, canonical_values, widen
from relayfab_hw.logic import index_bits, named, read, table
from relayfab_hw.relay.parts.bus import flit_stream
from relayfab_hw.unit import Unit

_MINUS_ZERO = 1 << 31
"""Adding it changes no value, not even the sign of a zero."""


class Reducer(Unit):
    """The operands of a sum have one length, of at most `chunk_flits`. `last` ends each, and
    `final` is set throughout the last of them.

    A sum starts from its first operand, and with BF16 values is rounded once. Its flits leave
    `adder_latency` + 2 cycles after those of the final operand enter. An operand of fewer flits
    than that waits until the one before it has reached the accumulator.
    """

    def __init__(
        self, *, flit_bits: int, chunk_flits: int, adder_latency: int, partial_bits: int
    ) -> None:
        self._value_bits = partial_bits
        self._flit_bits, self._chunk_flits, self._latency = flit_bits, chunk_flits, adder_latency
        operand = data.StructLayout({"data": flit_bits, "last": 1, "final": 1})
        super().__init__(
            {"operand": In(stream.Signature(operand)), "sum": Out(flit_stream(flit_bits))}
        )

    def _fp32(self, flit: Value, index: int) -> Value:
        value = flit.word_select(index, self._value_bits)
        return value if self._value_bits == 32 else widen(value)

    def _leaving(self, m: Module, sums: Value) -> Value:
        if self._value_bits == 32:
            return canonical_values(sums, 32)
        rounders = [Rounder() for _ in range(len(sums) // 32)]
        for index, rounder in enumerate(rounders):
            m.submodules[f"rounder_{index}"] = rounder
            m.d.comb += rounder.fp32.eq(sums.word_select(index, 32))
        return Cat(rounder.bf16 for rounder in rounders)

    def build(self, m: Module) -> None:
        operand, values = self.operand, range(self._flit_bits // self._value_bits)
        index, adding = Signal(index_bits(self._chunk_flits)), Signal()
        spaced = (
            Signal()
        )  # the operand before was so long that each flit is there when it is wanted
        tag = data.StructLayout(
            {"valid": 1, "adding": 1, "last": 1, "final": 1, "index": len(index)}
        )
        tags = [Signal(tag, name=f"stage_{stage}") for stage in range(self._latency + 1)]
        entered = Signal(self._flit_bits)
        adders = [Adder(latency=self._latency) for _ in values]
        sums = named(m, "sums", Cat(adder.sum for adder in adders))

        advance = named(m, "advance", ~self.sum.valid | self.sum.ready)
        m.d.comb += operand.ready.eq(
            advance & (index.any() | spaced | ~adding | ~Cat(each.valid for each in tags).any())
        )
        taken = named(m, "taken", operand.valid & operand.ready)
        done = tags[-1]
        accumulators = table(
            m,
            "accumulators",
            depth=self._chunk_flits,
            write=advance & done.valid & ~done.final,
            address=done["index"],
            value=sums,
        )
        so_far = read(m, accumulators, index, when=taken & adding)

        finals = named(m, "finals", Mux(done.final, sums, 0))
        for value, adder in enumerate(adders):
            m.submodules[f"adder_{value}"] = adder
            m.d.comb += [
                adder.advance.eq(advance),
                adder.a.eq(Mux(tags[0].adding, so_far.word_select(value, 32), _MINUS_ZERO)),
                adder.b.eq(self._fp32(entered, value)),
            ]

        with m.If(taken):
            m.d.sync += [entered.eq(operand.p.data), index.eq(Mux(operand.p.last, 0, index + 1))]
            with m.If(operand.p.last):
                m.d.sync += [adding.eq(~operand.p.final), spaced.eq(index > self._latency)]
        result = Cat(self._leaving(m, finals), done.last)
        with m.If(advance):
            m.d.sync += [
                tags[0].eq(
                    Mux(taken, Cat(taken, adding, operand.p.last, operand.p.final, index), 0)
                ),
                *(later.eq(earlier) for earlier, later in pairwise(tags)),
                self.sum.valid.eq(done.final),
                self.sum.payload.eq(Mux(done.final, result, 0)),
            ]
