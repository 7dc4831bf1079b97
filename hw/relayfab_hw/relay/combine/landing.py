"""Where replies and PARTIALs come to rest, each in the cell that was reserved for it."""

from amaranth import Module, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from relayfab_hw.arith.rounder import canonical_values
from relayfab_hw.logic import index_bits, named, one_hot, read, table
from relayfab_hw.relay.parts.buffer import Geometry
from relayfab_hw.relay.parts.bus import flit_stream
from relayfab_hw.relay.parts.cell_pool import CellPool
from relayfab_hw.relay.parts.fifo import Fifo
from relayfab_hw.relay.parts.header import get
from relayfab_hw.relay.parts.receiver import Receiver
from relayfab_hw.unit import Unit
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import landing_headroom


class Landing(Unit):
    """Always ready. A cell is reserved, awaited, offered on `arrival`, landed, then vacated."""

    def __init__(
        self, geometry: Geometry, *, cells: int, levels: int, job_bits: int, partial_bits: int
    ) -> None:
        self._partial_bits = partial_bits
        self._geometry, self._cells, self._levels = geometry, cells, levels
        cell_bits = index_bits(cells)
        super().__init__(
            {
                "flits": In(flit_stream(geometry.flit_bits)),
                "write": Out(geometry.write_port),
                "epoch": In(wire.EPOCH.bits),
                "depth": In(wire.DEPTH.bits),
                "has_cell": Out(1),
                "next_cell": Out(cell_bits),
                "reserve": In(1),
                "job": In(job_bits),
                "length": In(wire.LENGTH.bits),
                "arrival": Out(
                    stream.Signature(data.StructLayout({"cell": cell_bits, "job": job_bits}))
                ),
                "land": In(1),
                "landing": In(cell_bits),
                "landed": Out(cells),
                "vacate": In(1),
                "vacated": In(cell_bits),
                "stale": Out(1),
                "malformed": Out(1),
            }
        )

    def build(self, m: Module) -> None:
        cells, flit_bits = self._cells, self._geometry.flit_bits
        receiver = Receiver(wire.HeaderShape(flit_bits=flit_bits), self._geometry)
        m.submodules.receiver = receiver
        headroom = landing_headroom(cells, self._levels)
        pool = m.submodules.pool = CellPool(cells=cells, levels=self._levels, headroom=headroom)
        arrivals = m.submodules.arrivals = Fifo(bits=index_bits(cells), capacity=cells)
        owners, lengths = (
            table(m, name, depth=cells, write=self.reserve, address=pool.cell, value=value)
            for name, value in (("owners", self.job), ("lengths", self.length))
        )
        awaited = Signal(cells)
        cell = get(receiver.header, wire.CELL)
        current = named(m, "current", get(receiver.header, wire.EPOCH) == self.epoch)
        ended = named(m, "ended", receiver.closed & receiver.kept)
        m.d.comb += [
            self.flits.ready.eq(1),
            receiver.valid.eq(self.flits.valid),
            receiver.data.eq(self.flits.p.data),
            receiver.last.eq(self.flits.p.last),
            receiver.cell.eq(cell),
            receiver.keep.eq(
                current
                & receiver.whole_header
                & (get(receiver.header, wire.ENTRIES) == 0)
                & awaited.bit_select(cell, 1)
                & (read(m, lengths, cell) == get(receiver.header, wire.LENGTH))
            ),
            self.stale.eq(receiver.opened & ~current),
            self.malformed.eq(
                (receiver.opened & current & ~receiver.keep) | (ended & ~receiver.intact)
            ),
            self.write.valid.eq(receiver.write.valid),
            self.write.address.eq(receiver.write.address),
            # A lone operand never meets an adder, so NaNs are made canonical on the way in.
            self.write.data.eq(canonical_values(receiver.write.data, self._partial_bits)),
            pool.level.eq(self.depth),
            pool.take.eq(self.reserve),
            pool.give_back.eq(self.vacate),
            pool.given.eq(self.vacated),
            self.has_cell.eq(pool.available.bit_select(pool.level, 1)),
            self.next_cell.eq(pool.cell),
            arrivals.push.eq(receiver.body_kept & receiver.intact),
            arrivals.item.eq(cell),
            arrivals.front.ready.eq(self.arrival.ready),
            self.arrival.valid.eq(arrivals.front.valid),
            self.arrival.p.cell.eq(arrivals.front.payload),
            self.arrival.p.job.eq(read(m, owners, arrivals.front.payload)),
        ]
        arrived = one_hot(arrivals.push, cell, cells)
        noticed = one_hot(self.land, self.landing, cells)
        m.d.sync += [
            awaited.eq((awaited | pool.taking) & ~arrived),
            self.landed.eq((self.landed | noticed) & ~one_hot(self.vacate, self.vacated, cells)),
        ]
