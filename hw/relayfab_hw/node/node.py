"""A node: the same module at every place in a fabric, until software tells it which it is."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.axi.lite import axi_lite
from relayfab_hw.axi.register_file import RegisterFile
from relayfab_hw.dma.dma import Dma, master_members
from relayfab_hw.link.line_side import line_signature
from relayfab_hw.logic import named
from relayfab_hw.node.links import Links
from relayfab_hw.node.optics import Optics
from relayfab_hw.node.streams import Streams, axis_members
from relayfab_hw.optical.structures import drive_layout
from relayfab_hw.relay.parts.flips import flip_counters
from relayfab_hw.relay.parts.header import get
from relayfab_hw.relay.relay import Relay
from relayfab_hw.routing.parts.tables import load_register
from relayfab_hw.routing.planner import Planner
from relayfab_hw.routing.ports import TABLE_WRITE
from relayfab_hw.unit import Unit, expose, join
from relayfab_model.spec import optical, wire
from relayfab_model.spec.dma import DmaShape
from relayfab_model.spec.node import NodeParameters
from relayfab_model.spec.node_registers import ADDRESS_BITS, LANE_STREAMS, TIMEOUTS, node_registers
from relayfab_model.spec.tree_builder import Setting, Table


class Node(Unit):
    """While `running` is low, no stream moves and the relay and the links hold nothing.

    Either software runs it, with `run` and the port map, or its optical controller does.
    """

    def __init__(self, parameters: NodeParameters) -> None:
        self._parameters, relay, shape = parameters, parameters.relay, parameters.dma_shape
        self.register_map = node_registers(parameters)
        super().__init__(
            {
                "s_axil": In(axi_lite(ADDRESS_BITS)),
                "irq": Out(1),
                "running": Out(1),
                "drive": Out(drive_layout(parameters.optical)),
                **(master_members(shape) if shape else {}),
                **(axis_members(relay) if parameters.streams else {}),
                "line": Out(line_signature(relay.flit_bits)).array(relay.degree),
            }
        )

    def build(self, m: Module) -> None:
        parameters, degree = self._parameters, self._parameters.relay.degree
        registers = m.submodules.registers = RegisterFile(self.register_map)
        planner = m.submodules.planner = Planner(parameters.builder, parameters.relay)
        relay = m.submodules.relay = Relay(parameters.relay, observed=True)
        links = m.submodules.links = Links(degree, parameters.link)
        optics = m.submodules.optics = Optics(parameters.optical)
        expose(m, self, registers, ["s_axil"])
        expose(m, self, links, ["line"])
        expose(m, self, optics, ["drive"])
        join(m, relay, links, ["port_enable", "link_ready"])
        join(m, relay, planner, ["load_parent", "load_children"])
        join(m, optics, links, ["heard", "up"])
        m.d.comb += optics.broken.eq(links.broken & ~links.stranger)
        wiring.connect(m, planner.loads_in, relay.loads_in)
        wiring.connect(m, relay.loads_out, planner.loads_out)
        for port in range(degree):
            m.d.comb += [
                relay.rx[port].eq(links.relay_rx[port]),
                links.relay_tx[port].eq(relay.tx[port]),
            ]
        m.d.comb += links.relay_dropped.eq(relay.dropped[:degree])
        m.d.comb += [
            each.drops.eq(relay.dropped[degree + n]) for n, each in enumerate(registers.lane)
        ]

        is_managed = named(m, "is_managed", optics.state != optical.State.OFF)
        is_wanted, stopping = (
            named(m, "is_wanted", registers.control.run.value | ~optics.flush),
            Signal(),
        )
        m.d.sync += [self.running.eq(is_wanted), stopping.eq(self.running & ~is_wanted)]
        # The planner must be out of reset while the node is stopped, to take its tables.
        planner.also_reset_by(stopping)
        relay.also_reset_by(~self.running)
        m.d.sync += [
            links.node.eq(Mux(is_managed, optics.drive.position, registers.control.node.value)),
            links.epoch.eq(Mux(is_managed, optics.epoch, registers.control.epoch.value)),
        ]
        table = self._tables(m, registers, planner)
        m.d.comb += [
            *(unit.table.eq(table) for unit in (planner, optics)),
            *(unit.epoch.eq(links.epoch) for unit in (planner, relay)),
            links.running.eq(self.running),
            registers.control.run.allowed.eq(~is_managed),
        ]
        self._control(m, registers, planner, relay, links)
        self._optical(m, registers, optics, planner)
        self._links(m, registers, links, optics, is_managed)
        self._hosts(m, registers, planner, relay, links, table, stopping)

    def _tables(self, m: Module, registers: RegisterFile, planner: Planner) -> data.View:
        write, first, following = (
            Signal(TABLE_WRITE),
            registers.control.table_data,
            registers.tables.next,
        )
        m.d.comb += [each.allowed.eq(planner.idle) for each in (first, following)]
        m.d.sync += write.valid.eq(first.given | following.given)
        with m.If(first.given):
            address = registers.control.table_address.value
            m.d.sync += [write.address.eq(address), write.data.eq(first.value)]
        with m.Elif(following.given):
            m.d.sync += [write.address.eq(write.address + 1), write.data.eq(following.value)]
        return write

    def _control(
        self, m: Module, registers: RegisterFile, planner: Planner, relay: Relay, links: Links
    ) -> None:
        control = registers.control
        run, status = control.run.value, control.status
        causes = (status.port_fault, status.dma_fault, status.completion, status.faults)
        m.d.sync += self.irq.eq((status.broken & run) | Cat(causes).any())
        formats = (control.dispatch_format, control.dispatch_flits, control.result_flits)
        m.d.comb += [
            *(each.allowed.eq(~run) for each in (control.node, control.epoch)),
            *(each.allowed.eq(planner.idle) for each in formats),
            registers.clear_counters.eq(control.clear.given),
            status.up.eq(self.running & (links.up == Cat(each.enable for each in links.setting))),
            status.broken.eq(links.broken.any()),
            status.idle.eq(planner.idle),
            status.faults.eq(planner.faults),
        ]
        for name in ("stale", "malformed", *flip_counters(self._parameters.relay.ecc)):
            # These come out of adders, too late in the cycle for the registers' multiplexer.
            m.d.sync += getattr(control, name).value.eq(getattr(relay, name))

    def _optical(
        self, m: Module, registers: RegisterFile, optics: Optics, planner: Planner
    ) -> None:
        own, control = registers.optical, registers.control
        asked = ("level", "epoch", "spare", "abort", "settle", "position")
        shown = ("state", "epoch", "drained", "drain_timed_out")
        m.d.comb += [
            own.change.allowed.eq(~control.run.value),
            optics.change.valid.eq(own.change.given),
            optics.change.ports.eq(own.ports.value),
            *(optics.change[name].eq(getattr(own.change, name)) for name in asked),
            *(optics.timeouts[name].eq(getattr(own, name).value) for name in TIMEOUTS),
            optics.outage.eq(own.outage.value),
            optics.proceed.eq(own.proceed.value),
            optics.host_busy.eq(registers.dma.state.busy | ~planner.idle),
            *(getattr(own.state, name).eq(getattr(optics, name)) for name in shown),
            own.state.linked.eq(optics.linked.any()),
            control.status.port_fault.eq(Cat(fault.kind for fault in optics.fault).any()),
        ]

    def _links(
        self, m: Module, registers: RegisterFile, links: Links, optics: Optics, is_managed: Value
    ) -> None:
        for port, link in enumerate(registers.link):
            setting, peer, fault = links.setting[port], links.peer[port], optics.fault[port]
            m.d.comb += [
                link.map.allowed.eq(~registers.control.run.value),
                setting.logical.eq(Mux(is_managed, optics.map[port].logical, link.map.logical)),
                setting.enable.eq(Mux(is_managed, optics.linked[port], link.map.enable)),
                get(optics.hello[port], optical.HELLO_EPOCH).eq(peer.epoch),
                get(optics.hello[port], optical.HELLO_PORT).eq(peer.port),
                get(optics.hello[port], optical.HELLO_POSITION).eq(peer.node),
                link.status.locked.eq(links.locked[port]),
                link.status.up.eq(links.up[port]),
                link.status.broken.eq(links.broken[port]),
                link.status.stranger.eq(links.stranger[port]),
                link.peer.node.eq(peer.node),
                link.peer.port.eq(peer.port),
                link.flits_sent.eq(links.sent[port]),
                link.flits_received.eq(links.received[port]),
                link.stalls.eq(links.stalled[port]),
                link.drops.eq(links.dropped[port]),
                link.bad_frames.eq(links.bad_frame[port]),
                link.replays.eq(links.replayed[port]),
                link.fault.kind.eq(fault.kind),
                link.fault.switch.eq(fault.switch),
                link.heard.position.eq(fault.position),
                link.heard.port.eq(fault.port),
            ]

    def _hosts(
        self,
        m: Module,
        registers: RegisterFile,
        planner: Planner,
        relay: Relay,
        links: Links,
        table: data.View,
        stopping: Value,
    ) -> None:
        """The planner and the relay's lanes belong to the DMA while it is enabled."""
        shape, control = self._parameters.dma_shape, registers.control
        uses_dma = registers.dma.enable.value if shape else Const(0)
        if self._parameters.streams:
            streams = self._streams(m, registers, stopping, uses_dma)
            with m.If(~uses_dma):
                _serve(m, streams, planner, relay)
                m.d.comb += planner.node.eq(links.node)
                m.d.comb += planner.dispatch_format.eq(control.dispatch_format.value)
        if shape:
            dma = self._dma(m, shape, registers, planner, table)
            m.d.comb += dma.epoch.eq(links.epoch)
            with m.If(uses_dma | (not self._parameters.streams)):
                _serve(m, dma, planner, relay)
                m.d.comb += planner.node.eq(dma.place.position)
                m.d.comb += planner.dispatch_format.eq(dma.dispatch_format)

    def _streams(
        self, m: Module, registers: RegisterFile, stopping: Value, uses_dma: Value
    ) -> Streams:
        streams = m.submodules.streams = Streams(self._parameters.relay)
        control = registers.control
        streams.also_reset_by(stopping)
        expose(m, self, streams, list(axis_members(self._parameters.relay)))
        m.d.comb += [
            streams.open.eq(self.running & ~uses_dma),
            streams.dispatch_flits.eq(control.dispatch_flits.value),
            streams.result_flits.eq(control.result_flits.value),
            control.token_beats.eq(streams.token_beats),
            control.token_stalls.eq(streams.token_stalls),
        ]
        for name in LANE_STREAMS:
            for counter, event in (("flits", "beats"), ("stalls", "stalls")):
                counters = Cat(getattr(lane, f"{name}_{counter}") for lane in registers.lane)
                m.d.comb += counters.eq(getattr(streams, f"{name}_{event}"))
        return streams

    def _dma(
        self,
        m: Module,
        shape: DmaShape,
        registers: RegisterFile,
        planner: Planner,
        table: data.View,
    ) -> Dma:
        dma, own, status = Dma(shape), registers.dma, registers.control.status
        m.submodules.dma = dma
        expose(m, self, dma, list(master_members(shape)))
        join(m, dma, planner, ["chosen", "sum"])
        wiring.connect(m, dma.vector, planner.vector)
        load_register(m, table, Table.SETTING, Setting.POSITION, dma.place.position)
        load_register(m, table, Table.SETTING, Setting.NODES, dma.place.nodes)
        places = (
            own.ring_low,
            own.ring_high,
            own.ring_mask,
            own.completions_low,
            own.completions_high,
        )
        m.d.comb += [
            *(each.allowed.eq(~own.enable.value) for each in places),
            *(
                getattr(dma, name).eq(getattr(own, name).value)
                for name in ("enable", "ring_mask", "submitted")
            ),
            dma.ring.eq(Cat(own.ring_low.value, own.ring_high.value)[2:]),
            dma.completions.eq(Cat(own.completions_low.value, own.completions_high.value)[2:]),
            dma.dismiss.eq(own.dismiss.given),
            dma.running.eq(self.running),
            dma.table.eq(table),
            dma.planner_idle.eq(planner.idle),
            planner.lent.eq(dma.lent),
            *(
                getattr(own.state, name).eq(getattr(dma, name))
                for name in ("active", "resting", "busy")
            ),
            *(
                getattr(own.fault, name).eq(dma.fault[name])
                for name in ("cause", "master", "descriptor")
            ),
            Cat(own.fault_low.value, own.fault_high.value).eq(dma.fault.address),
            own.taken.value.eq(dma.taken),
            own.completed.value.eq(dma.completed),
            status.dma_fault.eq(dma.fault.cause.any()),
            status.completion.eq(own.notify.value & (dma.completed != own.acknowledged.value)),
        ]
        return dma


def _serve(m: Module, host: Any, planner: Planner, relay: Relay) -> None:
    pairs = [(host.token, planner.token), (planner.planned, host.planned)]
    for name in wire.HOST_INPUTS:
        pairs += zip(getattr(host, name), getattr(relay, name), strict=True)
    for name in wire.HOST_OUTPUTS:
        pairs += zip(getattr(relay, name), getattr(host, name), strict=True)
    for source, sink in pairs:
        wiring.connect(m, source, sink)
