"""Buffers, and the paths from them to their readers."""

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import index_bits, named, select
from relayfab_hw.relay.parts.buffer import Buffer, Geometry
from relayfab_hw.unit import Unit


def read_port(geometry: Geometry) -> wiring.Signature:
    """`data` comes in the cycle after `granted`."""
    return wiring.Signature(
        {
            "valid": Out(1),
            "buffer": Out(index_bits(geometry.buffers)),
            "address": Out(geometry.address_bits),
            "granted": In(1),
            "data": In(geometry.flit_bits),
        }
    )


class Crossbar(Unit):
    """`cells` sizes each buffer, and `reach` lists the buffers that each reader can read."""

    def __init__(self, geometry: Geometry, *, cells: list[int], reach: list[list[int]]) -> None:
        self._geometry, self._cells, self._reach = geometry, cells, reach
        super().__init__(
            {
                "write": In(geometry.write_port).array(len(cells)),
                "read": In(read_port(geometry)).array(len(reach)),
            }
        )

    def build(self, m: Module) -> None:
        geometry = self._geometry
        buffers = []
        grants: list[list[Signal]] = [[] for _ in self._reach]
        for index, cells in enumerate(self._cells):
            readers = [reader for reader, reach in enumerate(self._reach) if index in reach]
            buffer = Buffer(geometry, cells=cells, readers=len(readers))
            m.submodules[f"buffer_{index}"] = buffer
            buffers.append(buffer)
            wiring.connect(m, wiring.flipped(self.write[index]), buffer.write)
            for slot, reader in enumerate(readers):
                port = self.read[reader]
                m.d.comb += [
                    buffer.wants[slot].eq(port.valid & (port.buffer == index)),
                    buffer.address[slot].eq(port.address),
                ]
                grants[reader].append(buffer.granted[slot])

        for reader, (port, reach) in enumerate(zip(self.read, self._reach, strict=True)):
            asked = Signal(len(port.buffer) + geometry.bank_bits, name=f"asked_{reader}")
            m.d.sync += asked.eq(Cat(port.buffer, port.address[: geometry.bank_bits]))
            which = named(m, f"buffer_of_{reader}", asked[: len(port.buffer)])
            banks = [
                select(which, [b.data[bank] if i in reach else None for i, b in enumerate(buffers)])
                for bank in range(geometry.banks)
            ]
            m.d.comb += [
                port.granted.eq(Cat(grants[reader]).any()),
                port.data.eq(select(asked[len(port.buffer) :], banks)),
            ]
