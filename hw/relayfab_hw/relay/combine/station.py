"""One of the pool of reducers, with the reader that feeds it and the cells that take its sums."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import (
    any_of,
    index_bits,
    index_of,
    lowest_alone,
    named,
    one_hot_mux,
    times,
    total,
)
from relayfab_hw.relay.combine.reducer import Reducer
from relayfab_hw.relay.parts.buffer import Geometry
from relayfab_hw.relay.parts.cell_pool import CellPool
from relayfab_hw.relay.parts.crossbar import read_port
from relayfab_hw.relay.parts.reader import Reader
from relayfab_hw.unit import Unit, expose
from relayfab_model.spec import wire


def sum_layout(*, degree: int, ports: int, cell_bits: int, job_bits: int) -> data.StructLayout:
    """`cells` has each link port's operand cell, then the host's, whichever lane it is on."""
    return data.StructLayout(
        {
            "job": job_bits,
            "length": wire.LENGTH.bits,
            "ports": ports,
            "cells": (degree + 1) * cell_bits,
        }
    )


class Station(Unit):
    """Sums the host's operand first, then the children's by port.

    It is `announcing` once the final operand is next, since a sender can then start on the sum.
    """

    def __init__(
        self,
        geometry: Geometry,
        order: data.StructLayout,
        *,
        degree: int,
        sum_cells: int,
        adder_latency: int,
        partial_bits: int,
    ) -> None:
        self._partial_bits = partial_bits
        self._geometry, self._degree, self._sum_cells = geometry, degree, sum_cells
        self._adder_latency = adder_latency
        announcement = data.StructLayout(
            {"cell": geometry.place["cell"].width, "job": order["job"].width}
        )
        super().__init__(
            {
                "order": In(stream.Signature(order)),
                "read": Out(read_port(geometry)),
                "spent": Out(stream.Signature(geometry.place)),
                "write": Out(geometry.write_port),
                "announcing": Out(stream.Signature(announcement)),
                "vacate": In(1),
                "vacated": In(index_bits(sum_cells)),
                **geometry.flips_member,
            }
        )

    def build(self, m: Module) -> None:
        geometry, degree = self._geometry, self._degree
        reader = m.submodules.reader = Reader(geometry)
        pool = m.submodules.pool = CellPool(cells=self._sum_cells, levels=1)
        reducer = m.submodules.reducer = Reducer(
            flit_bits=geometry.flit_bits,
            chunk_flits=geometry.cell_flits,
            adder_latency=self._adder_latency,
            partial_bits=self._partial_bits,
        )
        expose(m, self, reader, ["read", "spent", *geometry.flips_member])
        order, operand, result = self.order.payload, reducer.operand, reducer.sum
        write, announcing = self.write, self.announcing
        unread, unsummed = Signal.like(order.ports), Signal(range(degree + 2))
        cells, length = Signal.like(order.cells), Signal.like(order.length)

        port = lowest_alone(m, "next_port", unread.rotate_right(degree)).rotate_left(degree)
        bits = len(cells) // (degree + 1)
        operand_cells = [cells.word_select(n, bits) for n in range(degree + 1)]
        m.d.comb += [
            self.order.ready.eq(~write.filling & ~announcing.valid & pool.available),
            pool.take.eq(self.order.valid & self.order.ready),
            pool.give_back.eq(self.vacate),
            pool.given.eq(self.vacated),
            reader.order.valid.eq(unread.any()),
            reader.order.p.place.buffer.eq(index_of(m, "next_buffer", port)),
            reader.order.p.place.cell.eq(
                one_hot_mux(Cat(port[:degree], any_of(port[degree:])), operand_cells)
            ),
            reader.order.p.length.eq(length),
            reader.flits.ready.eq(operand.ready),
            operand.valid.eq(reader.flits.valid),
            operand.payload.eq(Cat(reader.flits.payload, unsummed == 1)),
            result.ready.eq(1),
            write.valid.eq(result.valid),
            write.address.eq(write.frontier),
            write.data.eq(result.p.data),
        ]
        summed = named(m, "summed", operand.valid & operand.ready & operand.p.last)
        m.d.sync += [
            unread.eq(Mux(reader.order.ready, unread & ~port, unread)),
            unsummed.eq(unsummed - summed),
            write.frontier.eq(write.frontier + result.valid),
            write.filling.eq(write.filling & ~result.p.last),
            announcing.valid.eq(announcing.valid & ~announcing.ready | summed & (unsummed == 2)),
        ]
        with m.If(pool.take):
            m.d.sync += [
                write.filling.eq(1),
                unread.eq(order.ports),
                unsummed.eq(total(order.ports)),
                cells.eq(order.cells),
                length.eq(order.length),
                write.frontier.eq(times(pool.cell, geometry.cell_flits)),
                announcing.p.cell.eq(pool.cell),
                announcing.p.job.eq(order.job),
            ]
