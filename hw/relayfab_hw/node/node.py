"""A node: the same module at every place in a fabric, until software tells it which it is."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.axi.lite import axi_lite
from relayfab_hw.axi.register_file import RegisterFile
from relayfab_hw.axi.stream import axi_stream
from relayfab_hw.link.line_side import line_signature
from relayfab_hw.node.links import Links
from relayfab_hw.node.parameters import NodeParameters
from relayfab_hw.node.registers import ADDRESS_BITS, LANE_INPUTS, node_registers
from relayfab_hw.relay.parts.flips import flip_counters
from relayfab_hw.relay.relay import Relay
from relayfab_hw.routing.packer import Packer
from relayfab_hw.routing.ports import beat_bits
from relayfab_hw.unit import Unit, expose, join
from relayfab_model.spec import wire
from relayfab_model.spec.tree_builder import BEAT_BITS


class Node(Unit):
    """While `running` is low, no stream moves and the relay and the links hold nothing."""

    def __init__(self, parameters: NodeParameters) -> None:
        self._parameters, relay = parameters, parameters.relay
        self.register_map = node_registers(parameters)
        flits, lanes = axi_stream(relay.flit_bits), relay.lanes
        beats = axi_stream(beat_bits(relay.max_pairs), last=False, user_bits=BEAT_BITS)
        super().__init__(
            {
                "s_axil": In(axi_lite(ADDRESS_BITS)),
                "irq": Out(1),
                "running": Out(1),
                "s_axis_token": In(beats),
                "s_axis_values": In(axi_stream(relay.flit_bits, last=False)).array(lanes),
                "s_axis_reply": In(flits).array(lanes),
                **{f"m_axis_{name}": Out(flits).array(lanes) for name in wire.HOST_OUTPUTS},
                "line": Out(line_signature(relay.flit_bits)).array(relay.degree),
            }
        )

    def build(self, m: Module) -> None:
        parameters, degree = self._parameters, self._parameters.relay.degree
        registers = m.submodules.registers = RegisterFile(self.register_map)
        packer = m.submodules.packer = Packer(parameters.builder, parameters.relay)
        relay = m.submodules.relay = Relay(parameters.relay, observed=True)
        links = m.submodules.links = Links(degree, parameters.link)
        expose(m, self, registers, ["s_axil"])
        expose(m, self, links, ["line"])
        join(m, relay, links, ["port_enable", "link_ready"])
        join(m, relay, packer, ["load_parent", "load_children"])
        wiring.connect(m, packer.loads_in, relay.loads_in)
        wiring.connect(m, relay.loads_out, packer.loads_out)
        for port in range(degree):
            m.d.comb += [
                relay.rx[port].eq(links.relay_rx[port]),
                links.relay_tx[port].eq(relay.tx[port]),
            ]
        m.d.comb += links.relay_dropped.eq(relay.dropped[:degree])
        self._control(m, registers, packer, relay, links)
        self._links(m, registers, links)
        self._tokens(m, registers.control, packer)
        for lane in range(parameters.relay.lanes):
            self._lane(m, lane, registers.lane[lane], packer, relay)

    def _control(
        self, m: Module, registers: RegisterFile, packer: Packer, relay: Relay, links: Links
    ) -> None:
        control, stopping = registers.control, Signal()
        run, status = control.run.value, control.status
        enabled = Cat(link.map.enable for link in registers.link)
        # The packer must be out of reset while the node is stopped, to take its tables.
        packer.also_reset_by(stopping)
        relay.also_reset_by(~self.running)
        m.d.sync += [
            self.running.eq(run),
            stopping.eq(self.running & ~run),
            self.irq.eq(status.broken | status.faults.any()),
        ]
        of_the_packer = ("node", "epoch", "dispatch_format", "dispatch_flits", "result_flits")
        m.d.comb += [
            *(getattr(packer, name).eq(getattr(control, name).value) for name in of_the_packer),
            *(getattr(control, name).allowed.eq(~run) for name in of_the_packer[:2]),
            *(getattr(control, name).allowed.eq(packer.idle) for name in of_the_packer[2:]),
            control.table_data.allowed.eq(packer.idle),
            packer.table.valid.eq(control.table_data.given),
            packer.table.address.eq(control.table_address.value),
            packer.table.data.eq(control.table_data.value),
            relay.epoch.eq(control.epoch.value),
            links.node.eq(control.node.value),
            links.running.eq(self.running),
            registers.clear_counters.eq(control.clear.given),
            status.up.eq(self.running & (links.up == enabled)),
            status.broken.eq(links.broken.any()),
            status.idle.eq(packer.idle),
            status.faults.eq(packer.faults),
            control.stale.value.eq(relay.stale),
            control.malformed.value.eq(relay.malformed),
        ]
        for name in flip_counters(self._parameters.relay.ecc):
            m.d.comb += getattr(control, name).value.eq(getattr(relay, name))

    def _links(self, m: Module, registers: RegisterFile, links: Links) -> None:
        for port, link in enumerate(registers.link):
            m.d.comb += [
                link.map.allowed.eq(~registers.control.run.value),
                links.setting[port].logical.eq(link.map.logical),
                links.setting[port].enable.eq(link.map.enable),
                link.status.locked.eq(links.locked[port]),
                link.status.up.eq(links.up[port]),
                link.status.broken.eq(links.broken[port]),
                link.peer.node.eq(links.peer[port].node),
                link.peer.port.eq(links.peer[port].port),
                link.flits_sent.eq(links.sent[port]),
                link.flits_received.eq(links.received[port]),
                link.stalls.eq(links.stalled[port]),
                link.drops.eq(links.dropped[port]),
                link.bad_frames.eq(links.bad_frame[port]),
                link.replays.eq(links.replayed[port]),
            ]

    def _tokens(self, m: Module, control: Any, packer: Packer) -> None:
        axis, token = self.s_axis_token, packer.token
        m.d.comb += [
            token.valid.eq(axis.tvalid & self.running),
            axis.tready.eq(token.ready & self.running),
            token.p.data.eq(axis.tdata),
            token.p.kind.eq(axis.tuser),
        ]
        _count(m, axis, control.token_beats, control.token_stalls)

    def _lane(self, m: Module, lane: int, counters: Any, packer: Packer, relay: Relay) -> None:
        for name in ("dispatch_in", "collect"):
            wiring.connect(m, getattr(packer, name)[lane], getattr(relay, name)[lane])
        streams = {}
        for name, unit in zip(LANE_INPUTS, (packer, relay), strict=True):
            axis = streams[name] = getattr(self, f"s_axis_{name}")[lane]
            inner = getattr(unit, name)[lane]
            m.d.comb += [
                inner.valid.eq(axis.tvalid & self.running),
                inner.p.data.eq(axis.tdata),
                axis.tready.eq(inner.ready & self.running),
            ]
        m.d.comb += relay.reply[lane].p.last.eq(streams["reply"].tlast)
        for name in wire.HOST_OUTPUTS:
            axis = streams[name] = getattr(self, f"m_axis_{name}")[lane]
            inner = getattr(relay, name)[lane]
            m.d.comb += [
                axis.tvalid.eq(inner.valid & self.running),
                axis.tdata.eq(inner.p.data),
                axis.tlast.eq(inner.p.last),
                inner.ready.eq(axis.tready),
            ]
        for name, axis in streams.items():
            _count(m, axis, getattr(counters, f"{name}_flits"), getattr(counters, f"{name}_stalls"))
        m.d.comb += counters.drops.eq(relay.dropped[self._parameters.relay.degree + lane])


def _count(m: Module, axis: Any, beats: Signal, stalls: Signal) -> None:
    """A cycle late, which keeps the counters out of the handshake's timing."""
    m.d.sync += [beats.eq(axis.tvalid & axis.tready), stalls.eq(axis.tvalid & ~axis.tready)]
