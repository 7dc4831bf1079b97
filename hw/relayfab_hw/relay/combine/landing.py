"""Where replies and PARTIALs come to rest, each in the cell that was reserved for it."""

from amaranth import Cat, Module, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from relayfab_hw.arith.rounder import canonical_values
from relayfab_hw.logic import index_bits, named, one_hot, read, table
from relayfab_hw.relay.combine.collector import ask_layout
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
    """Always ready. A cell is reserved, offered on `ask`, awaited, offered on `arrival`, landed,
    and then vacated.
    """

    def __init__(
        self,
        geometry: Geometry,
        *,
        cells: int,
        levels: int,
        batches: int,
        job_bits: int,
        partial_bits: int,
    ) -> None:
        self._partial_bits, self._batches = partial_bits, batches
        self._geometry, self._cells, self._levels = geometry, cells, levels
        cell_bits, owned = index_bits(cells), ask_layout(cells=cells, job_bits=job_bits)
        super().__init__(
            {
                "flits": In(flit_stream(geometry.flit_bits)),
                "write": Out(geometry.write_port),
                "epoch": In(wire.EPOCH.bits),
                "sought_level": In(index_bits(levels)),
                "has_cell": Out(1),
                "level": In(index_bits(levels)),
                "next_cell": Out(cell_bits),
                "reserve": In(1),
                "job": In(job_bits),
                "length": In(index_bits(geometry.cell_flits + 1)),
                "ask": Out(stream.Signature(owned)),
                "arrival": Out(stream.Signature(owned)),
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
        pool = m.submodules.pool = CellPool(
            cells=cells, levels=self._levels, headroom=headroom, batches=self._batches
        )
        owned = len(self.ask.payload.as_value())
        asks = m.submodules.asks = Fifo(bits=owned, capacity=cells)
        arrivals = m.submodules.arrivals = Fifo(bits=owned, capacity=cells)
        owners = table(
            m,
            "owners",
            depth=cells,
            write=self.reserve,
            address=pool.cell,
            value=Cat(self.job, self.length),
        )
        awaited, header = Signal(cells), receiver.header
        cell = named(m, "own_cell", get(header, wire.CELL)[: len(pool.cell)])
        owner = read(m, owners, cell, when=receiver.opened)
        job, length = owner[: len(self.job)], owner[len(self.job) :]
        current = named(m, "current", get(header, wire.EPOCH) == self.epoch)
        whole = receiver.body_kept & receiver.intact & (length == get(header, wire.LENGTH))
        m.d.comb += [
            self.flits.ready.eq(1),
            receiver.valid.eq(self.flits.valid),
            receiver.data.eq(self.flits.p.data),
            receiver.last.eq(self.flits.p.last),
            receiver.cell.eq(cell),
            receiver.keep.eq(
                current
                & receiver.whole_header
                & (get(header, wire.ENTRIES) == 0)
                & awaited.bit_select(get(header, wire.CELL), 1)
            ),
            self.stale.eq(receiver.opened & ~current),
            self.malformed.eq(
                receiver.opened & current & ~receiver.keep
                | receiver.closed & receiver.kept & ~arrivals.push
            ),
            self.write.valid.eq(receiver.write.valid),
            self.write.address.eq(receiver.write.address),
            # A lone operand never meets an adder, so NaNs are made canonical on the way in.
            self.write.data.eq(canonical_values(receiver.write.data, self._partial_bits)),
            self.has_cell.eq(pool.available.bit_select(self.sought_level, 1)),
            pool.level.eq(self.level),
            pool.take.eq(self.reserve),
            pool.give_back.eq(self.vacate),
            pool.given.eq(self.vacated),
            self.next_cell.eq(pool.cell),
            asks.push.eq(self.reserve),
            asks.item.eq(Cat(pool.cell, self.job)),
            arrivals.push.eq(whole),
            arrivals.item.eq(Cat(cell, job)),
        ]
        for queue, port in ((asks, self.ask), (arrivals, self.arrival)):
            m.d.comb += [
                queue.front.ready.eq(port.ready),
                port.valid.eq(queue.front.valid),
                port.payload.eq(queue.front.payload),
            ]
        asked = one_hot(self.ask.valid & self.ask.ready, self.ask.p.cell, cells)
        noticed = one_hot(self.land, self.landing, cells)
        m.d.sync += [
            awaited.eq((awaited | asked) & ~one_hot(arrivals.push, cell, cells)),
            self.landed.eq((self.landed | noticed) & ~one_hot(self.vacate, self.vacated, cells)),
        ]
