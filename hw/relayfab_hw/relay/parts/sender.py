"""Sends packets: a header, then a cell. The next may be ordered while the last flits drain."""

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from relayfab_hw.relay.parts.buffer import Geometry
from relayfab_hw.relay.parts.bus import flit_stream
from relayfab_hw.relay.parts.crossbar import read_port
from relayfab_hw.relay.parts.reader import Reader, order_layout
from relayfab_hw.relay.parts.serializer import Serializer
from relayfab_hw.unit import Unit, expose
from relayfab_model.spec import wire


class Sender(Unit):
    """A packet's `header` comes with its body's `order`, or a cycle later.

    Unless it is `busy`, it is ready for both, and stays so until they come.
    """

    def __init__(self, shape: wire.HeaderShape, geometry: Geometry) -> None:
        self._shape, self._geometry = shape, geometry
        super().__init__(
            {
                "order": In(stream.Signature(order_layout(geometry))),
                "header": In(stream.Signature(shape.bits)),
                "read": Out(read_port(geometry)),
                "flits": Out(flit_stream(shape.flit_bits)),
                "busy": Out(1),
                "spent": Out(stream.Signature(geometry.place)),
                **geometry.flips_member,
            }
        )

    def build(self, m: Module) -> None:
        reader = m.submodules.reader = Reader(self._geometry)
        serializer = m.submodules.serializer = Serializer(self._shape)
        expose(m, self, reader, ["order", "read", "spent", *self._geometry.flips_member])
        expose(m, self, serializer, ["header"])
        head, body, in_body = serializer.flits, reader.flits, Signal()
        m.d.comb += [
            self.busy.eq(reader.busy | head.valid),
            head.ready.eq(self.flits.ready & ~in_body),
            body.ready.eq(self.flits.ready & in_body),
            self.flits.valid.eq(Mux(in_body, body.valid, head.valid)),
            self.flits.payload.eq(Mux(in_body, Mux(body.valid, body.payload, 0), head.p.data)),
        ]
        with m.If(self.flits.valid & self.flits.ready):
            m.d.sync += in_body.eq(Mux(in_body, ~body.p.last, head.p.last))
