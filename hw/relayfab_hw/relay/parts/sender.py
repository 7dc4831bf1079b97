"""Sends packets: a header, then a cell. The next may be ordered while the last flits drain."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.relay.parts.buffer import Geometry
from relayfab_hw.relay.parts.bus import flit_stream
from relayfab_hw.relay.parts.crossbar import read_port
from relayfab_hw.relay.parts.header import get
from relayfab_hw.relay.parts.reader import Reader
from relayfab_hw.relay.parts.serializer import Serializer
from relayfab_hw.unit import Unit
from relayfab_model.spec import wire


class Sender(Unit):
    """`busy` while it has a header to send or a cell to read."""

    def __init__(self, shape: wire.HeaderShape, geometry: Geometry, *, overlap: bool) -> None:
        self._shape, self._geometry, self._overlap = shape, geometry, overlap
        order = data.StructLayout({**geometry.place.members, "header": shape.bits})
        super().__init__(
            {
                "order": In(stream.Signature(order)),
                "read": Out(read_port(geometry)),
                "flits": Out(flit_stream(shape.flit_bits)),
                "busy": Out(1),
                "spent": Out(stream.Signature(geometry.place)),
            }
        )

    def build(self, m: Module) -> None:
        reader = m.submodules.reader = Reader(self._geometry, overlap=self._overlap)
        serializer = m.submodules.serializer = Serializer(self._shape)
        wiring.connect(m, reader.read, wiring.flipped(self.read))
        wiring.connect(m, reader.spent, wiring.flipped(self.spent))
        order, head, body, in_body = self.order, serializer.flits, reader.flits, Signal()
        m.d.comb += [
            self.busy.eq(reader.reading | head.valid),
            order.ready.eq(reader.order.ready & serializer.header.ready),
            reader.order.valid.eq(order.valid & order.ready),
            reader.order.payload.eq(
                Cat(order.p.buffer, order.p.cell, get(order.p.header, wire.LENGTH))
            ),
            serializer.header.valid.eq(reader.order.valid),
            serializer.header.payload.eq(order.p.header),
            head.ready.eq(self.flits.ready & ~in_body),
            body.ready.eq(self.flits.ready & in_body),
            self.flits.valid.eq(Mux(in_body, body.valid, head.valid)),
            self.flits.payload.eq(Mux(in_body, Mux(body.valid, body.payload, 0), head.p.data)),
        ]
        with m.If(self.flits.valid & self.flits.ready):
            m.d.sync += in_body.eq(Mux(in_body, ~body.p.last, head.p.last))
