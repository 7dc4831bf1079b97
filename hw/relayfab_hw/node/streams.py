"""A node's AXI4-Stream ports, for a host that moves the data itself."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.axi.stream import axi_stream
from relayfab_hw.relay.parts.bus import flit_stream
from relayfab_hw.routing.ports import beat_bits, beat_stream
from relayfab_hw.routing.striper import Striper
from relayfab_hw.unit import Unit, expose
from relayfab_model.spec import wire
from relayfab_model.spec.node_registers import LANE_STREAMS
from relayfab_model.spec.parameters import RelayParameters
from relayfab_model.spec.tree_builder import BEAT_BITS

_OF_THE_STRIPER = ("planned", "dispatch_flits", "result_flits", "dispatch_in", "collect")


def axis_members(relay: RelayParameters) -> dict[str, wiring.Member]:
    flits, lanes = axi_stream(relay.flit_bits), relay.lanes
    return {
        "s_axis_token": In(axi_stream(beat_bits(relay.max_pairs), last=False, user_bits=BEAT_BITS)),
        "s_axis_values": In(axi_stream(relay.flit_bits, last=False)).array(lanes),
        "s_axis_reply": In(flits).array(lanes),
        **{f"m_axis_{name}": Out(flits).array(lanes) for name in wire.HOST_OUTPUTS},
    }


class Streams(Unit):
    """No port moves unless they are `open`. The counters' events are a cycle late, which keeps
    them out of the handshakes' timing.
    """

    def __init__(self, relay: RelayParameters) -> None:
        self._relay, flits, lanes = relay, flit_stream(relay.flit_bits), relay.lanes
        striper = Striper(relay).signature.members
        super().__init__(
            {
                **axis_members(relay),
                **{name: striper[name] for name in _OF_THE_STRIPER},
                "open": In(1),
                "token": Out(beat_stream(relay.max_pairs)),
                "reply": Out(flits).array(lanes),
                **{name: In(flits).array(lanes) for name in wire.HOST_OUTPUTS},
                **{f"token_{event}": Out(1) for event in ("beats", "stalls")},
                **{
                    f"{name}_{event}": Out(lanes)
                    for name in LANE_STREAMS
                    for event in ("beats", "stalls")
                },
            }
        )

    def build(self, m: Module) -> None:
        striper = m.submodules.striper = Striper(self._relay)
        expose(m, self, striper, _OF_THE_STRIPER)
        self._enter(m, self.s_axis_token, self.token)
        m.d.comb += self.token.p.kind.eq(self.s_axis_token.tuser)
        _count(m, self.s_axis_token, self.token_beats, self.token_stalls)
        for lane, (values, reply) in enumerate(
            zip(self.s_axis_values, self.s_axis_reply, strict=True)
        ):
            self._enter(m, values, striper.values[lane])
            self._enter(m, reply, self.reply[lane])
            m.d.comb += self.reply[lane].p.last.eq(reply.tlast)
            ports = [values, reply]
            for name in wire.HOST_OUTPUTS:
                axis, inner = getattr(self, f"m_axis_{name}")[lane], getattr(self, name)[lane]
                ports.append(axis)
                m.d.comb += [
                    axis.tvalid.eq(inner.valid & self.open),
                    axis.tdata.eq(Mux(self.open, inner.p.data, 0)),
                    axis.tlast.eq(inner.p.last & self.open),
                    inner.ready.eq(axis.tready),
                ]
            for name, axis in zip(LANE_STREAMS, ports, strict=True):
                _count(
                    m,
                    axis,
                    *(getattr(self, f"{name}_{each}")[lane] for each in ("beats", "stalls")),
                )

    def _enter(self, m: Module, axis: Any, inner: Any) -> None:
        m.d.comb += [
            inner.valid.eq(axis.tvalid & self.open),
            inner.p.data.eq(axis.tdata),
            axis.tready.eq(inner.ready & self.open),
        ]


def _count(m: Module, axis: Any, beats: Signal, stalls: Signal) -> None:
    m.d.sync += [beats.eq(axis.tvalid & axis.tready), stalls.eq(axis.tvalid & ~axis.tready)]
