"""Sends a header a flit at a time."""

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from relayfab_hw.relay.parts.bus import flit_stream
from relayfab_hw.relay.parts.header import get, header_bits
from relayfab_hw.unit import Unit
from relayfab_model.spec import wire


class Serializer(Unit):
    """The first flit is offered in the cycle after the header is taken."""

    def __init__(self, shape: wire.HeaderShape) -> None:
        self._shape = shape
        super().__init__(
            {"header": In(stream.Signature(shape.bits)), "flits": Out(flit_stream(shape.flit_bits))}
        )

    def build(self, m: Module) -> None:
        shape, header, flits = self._shape, self.header, self.flits
        unsent, bits_left = Signal(shape.bits), Signal(range(shape.bits + 1))
        m.d.comb += [
            flits.valid.eq(bits_left.any()),
            flits.p.data.eq(unsent),
            flits.p.last.eq(bits_left <= shape.flit_bits),
            header.ready.eq(~flits.valid),
        ]
        with m.If(flits.valid & flits.ready):
            m.d.sync += [
                unsent.eq(unsent[shape.flit_bits :]),
                bits_left.eq(Mux(flits.p.last, 0, bits_left - shape.flit_bits)),
            ]
        with m.If(header.valid & header.ready):
            m.d.sync += [
                unsent.eq(header.payload),
                bits_left.eq(header_bits(get(header.payload, wire.ENTRIES), shape)),
            ]
