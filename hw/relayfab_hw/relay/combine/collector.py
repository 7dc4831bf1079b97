"""Takes COLLECTs down the tree: reserves every operand's cell in one step, then names them.

A job is a COLLECT from its arrival until its sum starts back. Its slot has the number of the cell
that the parent reserved, so a slot is free whenever a COLLECT comes for it, and needs no credit.
A job that cannot have all its cells goes to the back of a queue, and so blocks no other.
"""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import index_bits, lowest, named, one_hot
from relayfab_hw.relay.parts.buffer import place_layout
from relayfab_hw.relay.parts.bus import flit_stream
from relayfab_hw.relay.parts.fifo import Fifo
from relayfab_hw.relay.parts.inlet import Inlets
from relayfab_hw.relay.parts.serializer import Serializer
from relayfab_hw.relay.parts.splitter import Splitter
from relayfab_hw.unit import Unit
from relayfab_model.spec import wire


class Collector(Unit):
    """`job`, `header` and `targets` describe the job in hand. With `reserve`, it takes the
    `next_cell` of each target, and then tells one target a cycle.
    """

    def __init__(
        self,
        shape: wire.HeaderShape,
        *,
        lanes: int,
        cells: int,
        chunk_flits: int,
        depth_limit: int,
        sum_format: int,
    ) -> None:
        self._format = sum_format
        self._shape, self._lanes, self._cells = shape, lanes, cells
        self._chunk_flits, self._depth_limit = chunk_flits, depth_limit
        ports = shape.degree + lanes
        super().__init__(
            {
                "epoch": In(wire.EPOCH.bits),
                "port_enable": In(shape.degree),
                "into": In(flit_stream(shape.flit_bits)).array(ports),
                "out": Out(flit_stream(shape.flit_bits)).array(ports),
                "job": Out(place_layout(ports, cells)),
                "header": Out(wire.FIXED_BITS),
                "targets": Out(ports),
                "has_cell": In(ports),
                "next_cell": In(index_bits(cells)).array(ports),
                "reserve": Out(1),
                "ended": In(cells).array(ports),
                "stale": Out(1),
                "malformed": Out(range(ports + 2)),
            }
        )

    def build(self, m: Module) -> None:
        shape, ports, cells = self._shape, len(self.into), self._cells
        inlets = m.submodules.inlets = Inlets(shape, None, ports=ports, cells=cells)
        splitter = m.submodules.splitter = Splitter(
            shape,
            lanes=self._lanes,
            depth_limit=self._depth_limit,
            cell_flits=self._chunk_flits,
            only_format=self._format,
        )
        retries = m.submodules.retries = Fifo(bits=len(self.job.as_value()), capacity=ports * cells)
        holding, sound, unnamed = Signal(), Signal(), Signal(ports)
        reserved = Signal(ports * index_bits(cells))

        checking = named(m, "checking", holding & ~unnamed.any())
        admitted = named(m, "admitted", checking & ~splitter.stale & ~splitter.malformed)
        port = lowest(m, "next_port", unnamed)
        m.d.comb += [
            splitter.header.eq(inlets.header),
            splitter.entered.eq(inlets.found.buffer),
            splitter.sound.eq(sound),
            splitter.epoch.eq(self.epoch),
            splitter.enable.eq(self.port_enable),
            splitter.leaves.eq(port),
            splitter.far_cell.eq(reserved.word_select(port, index_bits(cells))),
            self.job.eq(inlets.found),
            self.header.eq(inlets.header),
            self.targets.eq(splitter.targets),
            self.reserve.eq(admitted & ((self.targets & ~self.has_cell) == 0)),
            retries.push.eq(admitted & ~self.reserve),
            retries.item.eq(self.job),
            self.stale.eq(checking & splitter.stale),
            self.malformed.eq(inlets.malformed + (checking & splitter.malformed)),
        ]

        offered, told = named(m, "offered", one_hot(unnamed.any(), port, ports)), []
        for index in range(ports):
            serializer = Serializer(shape if index < shape.degree else shape.bare)
            m.submodules[f"serializer_{index}"] = serializer
            wiring.connect(m, wiring.flipped(self.into[index]), inlets.flits[index])
            dropped = one_hot(
                checking & ~admitted & (self.job.buffer == index), self.job.cell, cells
            )
            flits, out = serializer.flits, self.out[index]
            m.d.comb += [
                serializer.header.valid.eq(offered[index]),
                serializer.header.payload.eq(splitter.outgoing),
                flits.ready.eq(out.ready),
                out.valid.eq(flits.valid),
                out.payload.eq(Cat(flits.p.data, flits.p.last & flits.valid)),
                inlets.release[index].eq(self.ended[index] | dropped),
            ]
            told.append(offered[index] & serializer.header.ready)
        still_unnamed = named(
            m, "still_unnamed", Mux(self.reserve, self.targets, unnamed & ~Cat(told))
        )
        m.d.sync += unnamed.eq(still_unnamed)
        with m.If(self.reserve):
            m.d.sync += reserved.eq(Cat(self.next_cell))

        # New arrivals come before retries.
        free, arrival = named(m, "free", ~still_unnamed.any()), inlets.arrival
        m.d.comb += [
            arrival.ready.eq(free),
            retries.front.ready.eq(free & ~arrival.valid),
            inlets.look_up.eq(free & (arrival.valid | retries.front.valid)),
            inlets.wanted.eq(Mux(arrival.valid, arrival.payload, retries.front.payload)),
        ]
        with m.If(free):
            m.d.sync += [
                holding.eq(inlets.look_up),
                sound.eq(~arrival.valid | inlets.arrival_sound),
            ]
