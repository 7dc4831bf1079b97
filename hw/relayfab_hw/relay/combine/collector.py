"""Takes COLLECTs down the tree: reserves every operand's cell in one step, then names them.

A job is a COLLECT from its arrival until its sum starts back. Its slot has the number of the cell
that the parent reserved, so a slot is free whenever a COLLECT comes for it, and needs no credit.
A job that cannot have all its cells goes to the back of a queue, and so blocks no other.
"""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import index_bits, named, one_hot
from relayfab_hw.relay.parts.buffer import place_layout
from relayfab_hw.relay.parts.bus import flit_stream
from relayfab_hw.relay.parts.checker import Checker, fetched_layout
from relayfab_hw.relay.parts.fifo import Fifo
from relayfab_hw.relay.parts.inlet import Inlets
from relayfab_hw.relay.parts.intake import connect_intake
from relayfab_hw.relay.parts.serializer import Serializer
from relayfab_hw.relay.parts.splitter import Splitter
from relayfab_hw.unit import Unit, expose
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import RelayParameters


def ask_layout(*, cells: int, job_bits: int) -> data.StructLayout:
    """A landing cell, and the job that has it."""
    return data.StructLayout({"cell": index_bits(cells), "job": job_bits})


class Collector(Unit):
    """A job is `seeking` for a cycle, in which each of its targets says if it `has_cell`. If all
    have, it is then `reserving`, and takes them. A stage with no job has no targets.

    Each port then offers the cell on `ask`, and the collector names it to the child or the host.
    """

    def __init__(self, parameters: RelayParameters) -> None:
        p = self._parameters = parameters
        ports, cells, flits = p.ports, p.landing_cells, flit_stream(p.flit_bits)
        self._packet = place_layout(ports, cells)
        job = data.StructLayout(
            {
                "targets": ports,
                "job": self._packet.size,
                "level": index_bits(p.landing_levels(p.degree)),
                "length": index_bits(p.chunk_flits + 1),
            }
        )
        ask = ask_layout(cells=cells, job_bits=self._packet.size)
        super().__init__(
            {
                "epoch": In(wire.EPOCH.bits),
                "port_enable": In(p.degree),
                "into": In(flits).array(ports),
                "out": Out(flits).array(ports),
                "valid": Out(1),
                "fetched": Out(fetched_layout(p.header, self._packet)),
                "seeking": Out(job),
                "has_cell": In(ports),
                "reserving": Out(job),
                "ask": In(stream.Signature(ask)).array(ports),
                "ended": In(cells).array(ports),
                "stale": Out(1),
                "malformed": Out(ports + 1),
                "dropped": Out(ports),
            }
        )

    def _find_cells(self, m: Module, verdict: data.View) -> None:
        """New arrivals come before retries."""
        p, seeking, reserving = self._parameters, self.seeking, self.reserving
        retries = m.submodules.retries = Fifo(
            bits=len(seeking.as_value()), capacity=p.ports * p.landing_cells
        )
        new, admitted = (
            Signal.like(seeking, name="new"),
            named(m, "admitted", verdict.targets.any()),
        )
        # A port at which another job is taking a cell in this cycle counts as having none.
        lacking = named(
            m, "lacking", (seeking.targets & (~self.has_cell | reserving.targets)).any()
        )
        m.d.comb += [
            new.targets.eq(verdict.targets),
            new.job.eq(verdict.packet),
            # Each batch has a cell of its own for each depth, so neither can hold up the other.
            new.level.eq(Cat(verdict.batch, verdict.depth) if p.batches == 2 else verdict.depth),
            new.length.eq(verdict.length),
            retries.push.eq(lacking),
            retries.item.eq(seeking),
            retries.front.ready.eq(~admitted),
        ]
        m.d.sync += [
            seeking.eq(Mux(admitted, new, Mux(retries.front.valid, retries.front.payload, 0))),
            reserving.eq(seeking),
            reserving.targets.eq(Mux(lacking, 0, seeking.targets)),
        ]

    def _name_cells(self, m: Module, splitter: Splitter) -> None:
        shape = self._parameters.header
        for port, ask in enumerate(self.ask):
            serializer = Serializer(shape if port < shape.degree else shape.bare)
            m.submodules[f"serializer_{port}"] = serializer
            wiring.connect(m, serializer.flits, wiring.flipped(self.out[port]))
            m.d.comb += [
                splitter.waiting[port].eq(ask.valid & serializer.header.ready),
                splitter.front[port].eq(ask.p.job),
                splitter.far_cell[port].eq(ask.p.cell),
                ask.ready.eq(splitter.dequeuing[port]),
                serializer.header.valid.eq(splitter.loading[port]),
                serializer.header.payload.eq(splitter.outgoing),
            ]

    def build(self, m: Module) -> None:
        p, cells = self._parameters, self._parameters.landing_cells
        inlets = Inlets(p.header, None, ports=p.ports, cells=cells)
        checker = Checker(
            p.header,
            self._packet,
            lanes=p.lanes,
            depth_limit=p.depth_limit,
            cell_flits=p.chunk_flits,
            only_format=wire.sum_format(p.partial_bits),
        )
        splitter, verdict = Splitter(p.header, self._packet, ports=p.ports), checker.verdict
        connect_intake(m, self, inlets, checker, splitter)
        expose(m, self, inlets, ["valid", "fetched"])
        self._find_cells(m, verdict)
        self._name_cells(m, splitter)

        refused = one_hot(verdict.stale | verdict.malformed, verdict.packet.buffer, p.ports)
        refused = named(m, "refused", refused)
        for port in range(p.ports):
            wiring.connect(m, wiring.flipped(self.into[port]), inlets.flits[port])
            dropped = one_hot(refused[port], verdict.packet.cell, cells)
            m.d.comb += inlets.release[port].eq(self.ended[port] | dropped)
        m.d.comb += [
            self.stale.eq(verdict.stale),
            self.malformed.eq(Cat(inlets.malformed, verdict.malformed)),
            self.dropped.eq(inlets.malformed | refused),
        ]
