"""Frames one stream: gathers each packet's header and counts its body."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import index_bits, named, times
from relayfab_hw.relay.parts.buffer import Geometry
from relayfab_hw.relay.parts.header import get, header_extent
from relayfab_hw.unit import Unit
from relayfab_model.spec import wire


class Receiver(Unit):
    """Takes a flit in every cycle with `valid`. Without a geometry, packets have no body.

    `opened` is set for the cycle after a header ends, and in that cycle `keep` and `cell` say
    where the body goes. `closed` is set for the cycle after a packet ends, with `intact`, and
    with `body_kept` if it had a body that was. `header` holds through both.
    """

    def __init__(self, shape: wire.HeaderShape, geometry: Geometry | None) -> None:
        self._shape, self._geometry = shape, geometry
        body = {}
        if geometry:
            body = {"cell": In(index_bits(geometry.cells)), "write": Out(geometry.write_port)}
        super().__init__(
            {
                "valid": In(1),
                "data": In(shape.flit_bits),
                "last": In(1),
                "between_packets": Out(1),
                "header": Out(shape.bits),
                "whole_header": Out(1),
                "opened": Out(1),
                "keep": In(1),
                "kept": Out(1),
                "closed": Out(1),
                "body_kept": Out(1),
                "intact": Out(1),
                **body,
            }
        )

    def build(self, m: Module) -> None:
        shape = self._shape
        position = Signal(index_bits(shape.flits))
        in_body, was_kept = Signal(), Signal()
        count = Signal(wire.LENGTH.bits + 1)
        flits = [Signal(shape.flit_bits, name=f"header_flit_{n}") for n in range(shape.flits)]
        length = get(self.header, wire.LENGTH)

        first = flits[0]
        if shape.flit_bits >= wire.FIXED_BITS:  # or it cannot end in its first flit
            first = Mux(position == 0, self.data, first)
        extent = header_extent(named(m, "entries", get(first, wire.ENTRIES)), shape)
        whole = named(m, "header_ends", ~extent.shift_right(1).bit_select(position, 1))
        m.d.comb += [
            self.header.eq(Cat(flits)),
            self.between_packets.eq((position == 0) & ~in_body),
            self.kept.eq(Mux(self.opened, self.keep, was_kept)),
            self.body_kept.eq(self.closed & ~self.opened & was_kept),
            self.intact.eq(self.whole_header & (count == (length if self._geometry else 0))),
        ]
        m.d.sync += [
            self.opened.eq(0),
            self.closed.eq(self.valid & self.last),
            was_kept.eq(self.kept),
        ]
        with m.If(self.valid & in_body):
            m.d.sync += [count.eq(count + ~count[-1]), in_body.eq(~self.last)]
        with m.Elif(self.valid):
            for index, flit in enumerate(flits):
                with m.If(position == index):
                    m.d.sync += flit.eq(self.data)
            m.d.sync += position.eq(position + 1)
            with m.If(whole | self.last):
                m.d.sync += [
                    self.opened.eq(1),
                    self.whole_header.eq(whole),
                    in_body.eq(~self.last),
                    position.eq(0),
                    count.eq(0),
                ]

        if self._geometry:
            self._store(m, self._geometry, in_body)

    def _store(self, m: Module, geometry: Geometry, in_body: Value) -> None:
        """`keep` comes late in the cycle, so only `filling` and `valid` wait for it."""
        write, most, length = self.write, geometry.cell_flits, get(self.header, wire.LENGTH)
        room = Signal(range(most + 1))
        limit = Mux(length > most, most, length)
        room_now = named(m, "room_now", Mux(self.opened, limit, room)[: len(room)])
        starts = self.keep & in_body & length.any()
        filling = named(m, "filling_now", Mux(self.opened, starts, write.filling))
        m.d.comb += [
            write.valid.eq(self.valid & filling),
            write.address.eq(Mux(self.opened, times(self.cell, most), write.frontier)),
            write.data.eq(self.data),
        ]
        m.d.sync += [
            write.filling.eq(filling & ~(self.valid & (self.last | (room_now == 1)))),
            write.frontier.eq(Mux(self.valid, write.address + 1, write.address)),
            room.eq(Mux(self.valid, room_now - 1, room_now)),
        ]
