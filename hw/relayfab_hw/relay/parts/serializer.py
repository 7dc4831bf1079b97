"""Sends a header a flit at a time."""

from amaranth import Module, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from relayfab_hw.relay.parts.bus import flit_stream
from relayfab_hw.relay.parts.header import get, header_extent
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
        unsent, left = Signal(shape.bits), Signal(shape.flits)
        m.d.comb += [
            flits.valid.eq(left[0]),
            flits.p.data.eq(unsent),
            flits.p.last.eq(left == 1),
            header.ready.eq(~flits.valid),
        ]
        with m.If(flits.valid & flits.ready):
            m.d.sync += [unsent.eq(unsent[shape.flit_bits :]), left.eq(left[1:])]
        with m.If(header.valid & header.ready):
            m.d.sync += [
                unsent.eq(header.payload),
                left.eq(header_extent(get(header.payload, wire.ENTRIES), shape)),
            ]
