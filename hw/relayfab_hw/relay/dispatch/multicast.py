"""The multicast unit: stores a chunk once, copies it to each target, and frees it after the last.

Control does one operation a cycle, in two stages. Admitting a chunk checks its header and queues
it at its targets. Serving a port takes back the cell that it has sent and starts its next chunk.
"""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import (
    highest,
    index_bits,
    named,
    next_in_turn,
    one_hot,
    read,
    select,
    table,
    total,
)
from relayfab_hw.relay.dispatch.depth_queues import DepthQueues
from relayfab_hw.relay.parts.buffer import Geometry
from relayfab_hw.relay.parts.bus import flit_stream
from relayfab_hw.relay.parts.cell_pool import CellPool
from relayfab_hw.relay.parts.crossbar import Crossbar
from relayfab_hw.relay.parts.header import get
from relayfab_hw.relay.parts.inlet import Inlets
from relayfab_hw.relay.parts.sender import Sender
from relayfab_hw.relay.parts.splitter import Splitter
from relayfab_hw.unit import Unit
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import lane_of

CREDIT = data.StructLayout({"valid": 1, "cell": wire.CELL.bits})


class Multicast(Unit):
    """`into` and `out` are the link ports, then the host lanes. A link's `into` is always ready.

    Unloaded, a header's first flit is on `out` six cycles after its last flit was on `into`.
    """

    def __init__(
        self,
        shape: wire.HeaderShape,
        *,
        lanes: int,
        cells: int,
        cell_flits: int,
        depth_limit: int,
        banks: int,
        memory_latency: int,
    ) -> None:
        self._shape, self._lanes, self._ports = shape, lanes, shape.degree + lanes
        self._depth_limit, self._memory_latency = depth_limit, memory_latency
        self._geometry = Geometry(
            flit_bits=shape.flit_bits,
            buffers=self._ports,
            cells=cells,
            cell_flits=cell_flits,
            banks=banks,
        )
        super().__init__(
            {
                "epoch": In(wire.EPOCH.bits),
                "port_enable": In(shape.degree),
                "credit_reset": In(shape.degree),
                "into": In(flit_stream(shape.flit_bits)).array(self._ports),
                "out": Out(flit_stream(shape.flit_bits)).array(self._ports),
                "credit_in": In(CREDIT).array(shape.degree),
                "credit_out": Out(CREDIT).array(shape.degree),
                "stale": Out(wire.COUNTER_BITS),
                "malformed": Out(wire.COUNTER_BITS),
            }
        )

    def _data_path(self, m: Module) -> tuple[Inlets, list[Sender]]:
        shape, geometry, ports = self._shape, self._geometry, range(self._ports)
        inlets = m.submodules.inlets = Inlets(
            shape, geometry, ports=len(ports), cells=geometry.cells
        )
        lanes = [shape.degree + lane_of(port, shape.degree, self._lanes) for port in ports]
        crossbar = m.submodules.crossbar = Crossbar(
            geometry,
            cells=[geometry.cells] * len(ports),
            reach=[[p for p in ports if out < shape.degree or lanes[p] == out] for out in ports],
        )
        senders = []
        for port in ports:
            sent = shape if port < shape.degree else shape.bare
            sender = Sender(sent, geometry, memory_latency=self._memory_latency)
            m.submodules[f"sender_{port}"] = sender
            senders.append(sender)
            wiring.connect(m, wiring.flipped(self.into[port]), inlets.flits[port])
            wiring.connect(m, inlets.write[port], crossbar.write[port])
            wiring.connect(m, sender.read, crossbar.read[port])
            wiring.connect(m, sender.flits, wiring.flipped(self.out[port]))
        return inlets, senders

    def _queue(
        self, m: Module, port: int, chunk: Value, depth: Value, joins: Value, chosen: Value
    ) -> tuple[Value, Value, Value]:
        """One port's queues: (one can start, the deepest that can, its cell at the far end)."""
        on_link, cells = port < self._shape.degree, self._geometry.cells
        queues = DepthQueues(levels=self._depth_limit if on_link else 1, chunk_bits=len(chunk))
        m.submodules[f"queues_{port}"] = queues
        startable, far_cell = queues.waiting, Const(0, 1)
        if on_link:
            pool = m.submodules[f"far_cells_{port}"] = CellPool(
                cells=cells, levels=self._depth_limit
            )
            startable, far_cell = (
                named(m, f"startable_{port}", startable & pool.available),
                pool.cell,
            )
            given = self.credit_in[port]
            m.d.comb += [
                queues.enqueue_level.eq(depth),
                queues.dequeue_level.eq(highest(m, f"deepest_{port}", startable)),
                pool.level.eq(queues.dequeue_level),
                pool.take.eq(queues.dequeue),
                pool.give_back.eq(given.valid & (given.cell < cells)),
                pool.given.eq(given.cell),
                pool.clear.eq(self.credit_reset[port]),
            ]
        m.d.comb += [
            queues.enqueue.eq(joins),
            queues.chunk.eq(chunk),
            queues.dequeue.eq(chosen & startable.any()),
        ]
        return startable.any(), queues.front, far_cell

    def build(self, m: Module) -> None:
        geometry, ports = self._geometry, self._ports
        inlets, senders = self._data_path(m)
        splitter = m.submodules.splitter = Splitter(
            self._shape,
            lanes=self._lanes,
            depth_limit=self._depth_limit,
            cell_flits=geometry.cell_flits,
        )
        # The registers between the stages. `inlets.found` is the chunk admitted or started.
        admitting, sound, starting, finishing = Signal(), Signal(), Signal(), Signal()
        serving, served = Signal(ports), Signal(index_bits(ports))
        far_cell, finished = Signal(index_bits(geometry.cells)), Signal(geometry.place)
        chunk = inlets.found.as_value()
        admitted = named(m, "admitted", admitting & ~splitter.stale & ~splitter.malformed)

        # The first stage. Serving comes before admitting.
        chosen, depth = Signal(ports), get(inlets.header, wire.DEPTH)
        can_start, fronts, far_cells = zip(
            *(
                self._queue(m, port, chunk, depth, admitted & splitter.targets[port], chosen[port])
                for port in range(ports)
            ),
            strict=True,
        )
        startable = named(m, "startable", Cat(can_start))
        spent = named(m, "spent", Cat(sender.spent.valid for sender in senders))
        busy = Cat(sender.busy for sender in senders)
        to_serve = named(m, "to_serve", (startable | spent) & ~busy & ~serving)
        serve = named(m, "serve", to_serve.any())
        turn = next_in_turn(m, "turn", to_serve, serve)
        start = named(m, "start", (startable & chosen).any())
        admit = named(m, "admit", ~serve & inlets.arrival.valid)
        m.d.comb += [
            chosen.eq(one_hot(serve, turn, ports)),
            inlets.arrival.ready.eq(~serve),
            inlets.look_up.eq(start | admit),
            inlets.wanted.eq(Mux(serve, select(turn, fronts), inlets.arrival.payload)),
        ]
        m.d.sync += [
            admitting.eq(admit),
            sound.eq(inlets.arrival_sound),
            starting.eq(start),
            finishing.eq((spent & chosen).any()),
            finished.eq(select(turn, [sender.spent.payload.as_value() for sender in senders])),
            serving.eq(chosen),
            served.eq(turn),
            far_cell.eq(select(turn, far_cells)),
        ]

        # The second stage.
        m.d.comb += [
            splitter.header.eq(inlets.header),
            splitter.entered.eq(inlets.found.buffer),
            splitter.sound.eq(sound),
            splitter.epoch.eq(self.epoch),
            splitter.enable.eq(self.port_enable),
            splitter.leaves.eq(served),
            splitter.far_cell.eq(far_cell),
        ]
        for port, sender in enumerate(senders):
            m.d.comb += [
                sender.spent.ready.eq(chosen[port]),
                sender.order.valid.eq(starting & serving[port]),
                sender.order.payload.eq(Cat(chunk, splitter.outgoing)),
            ]
        counted, copies_left = Signal(geometry.place), Signal(range(ports + 1))
        copies = table(
            m,
            "copies",
            depth=1 << len(chunk),
            write=admitted | finishing,
            address=counted.as_value(),
            value=copies_left,
        )
        m.d.comb += [
            counted.eq(Mux(admitting, chunk, finished)),
            copies_left.eq(Mux(admitting, total(splitter.targets), read(m, copies, finished) - 1)),
        ]
        self._free(m, inlets, (admitting & ~admitted) | (finishing & (copies_left == 0)), counted)
        m.d.sync += [
            self.stale.eq(self.stale + (admitting & splitter.stale)),
            self.malformed.eq(self.malformed + inlets.malformed + (admitting & splitter.malformed)),
        ]

    def _free(self, m: Module, inlets: Inlets, valid: Value, chunk: data.View) -> None:
        valid = named(m, "free", valid)
        for port in range(self._ports):
            here = named(m, f"free_{port}", valid & (chunk.buffer == port))
            m.d.comb += inlets.release[port].eq(one_hot(here, chunk.cell, self._geometry.cells))
            if port < self._shape.degree:
                m.d.comb += self.credit_out[port].eq(credit(here, chunk.cell))


def credit(valid: Value, cell: Value) -> Value:
    return Cat(valid, Mux(valid, cell, 0))
