"""Streams one cell after another out of the buffers."""

from amaranth import Cat, Module, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import delayed, named, stepped, times
from relayfab_hw.relay.parts.buffer import Geometry
from relayfab_hw.relay.parts.bus import flit_stream
from relayfab_hw.relay.parts.crossbar import read_port
from relayfab_hw.relay.parts.fifo import Fifo
from relayfab_hw.unit import Unit
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import reader_capacity


class Reader(Unit):
    """A flit is on `flits` `memory_latency` + 1 cycles after its bank is granted.

    A cell that has been read to its end is offered on `spent`, and must be taken back before
    the next order; or with `overlap`, which is a longer path, in the same cycle.
    """

    def __init__(self, geometry: Geometry, *, overlap: bool) -> None:
        self._geometry, self._overlap = geometry, overlap
        order = data.StructLayout({**geometry.place.members, "length": wire.LENGTH.bits})
        super().__init__(
            {
                "order": In(stream.Signature(order)),
                "read": Out(read_port(geometry)),
                "flits": Out(flit_stream(geometry.flit_bits)),
                "reading": Out(1),
                "spent": Out(stream.Signature(geometry.place)),
            }
        )

    def build(self, m: Module) -> None:
        geometry, read = self._geometry, self.read
        capacity = reader_capacity(geometry.memory_latency)
        left, held = Signal(range(geometry.cell_flits + 1)), Signal(range(capacity + 1))
        queue = m.submodules.queue = Fifo(bits=geometry.flit_bits + 1, capacity=capacity)
        ends = named(m, "ends", read.granted & (left == 1))
        answered = delayed(m, "answered", Cat(read.granted, ends), geometry.memory_latency)
        flit = delayed(m, "flit", read.data, geometry.reader_stages, reset=False)
        m.d.comb += [
            self.order.ready.eq(
                ~self.reading & (~self.spent.valid | self.spent.ready & self._overlap)
            ),
            read.reading.eq(self.reading),
            read.valid.eq(self.reading & (held < capacity)),
            read.buffer.eq(self.spent.p.buffer),
            queue.push.eq(answered[0]),
            queue.item.eq(Cat(flit, answered[1])),
            queue.front.ready.eq(self.flits.ready),
            self.flits.valid.eq(queue.front.valid),
            self.flits.payload.eq(queue.front.payload),
        ]
        m.d.sync += [
            held.eq(stepped(held, up=read.granted, down=self.flits.valid & self.flits.ready)),
            self.spent.valid.eq(ends | (self.spent.valid & ~self.spent.ready)),
            self.reading.eq(self.reading & ~ends),
        ]
        with m.If(read.granted):
            m.d.sync += [left.eq(left - 1), read.address.eq(read.address + 1)]
        with m.If(self.order.valid & self.order.ready):
            m.d.sync += [
                self.reading.eq(1),
                left.eq(self.order.p.length),
                read.address.eq(times(self.order.p.cell, geometry.stride)),
                self.spent.payload.eq(Cat(self.order.p.buffer, self.order.p.cell)),
            ]
