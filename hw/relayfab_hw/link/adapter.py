"""A link adapter: all that stands between one link of a relay and its transceiver."""

from amaranth import Module
from amaranth.lib.wiring import In, Out

from relayfab_hw.link.frame import IDENTITY, PLACE
from relayfab_hw.link.handshake import Handshake
from relayfab_hw.link.line_side import LineSide, line_signature
from relayfab_hw.link.replay_buffer import ReplayBuffer
from relayfab_hw.link.sequencer import Sequencer
from relayfab_hw.relay.relay import link_layout
from relayfab_hw.unit import Unit, expose, join
from relayfab_model.spec.link import LinkParameters

_FLAGS = ("locked", "up", "broken", "stranger", "heard", "bad_frame", "replayed")


class LinkAdapter(Unit):
    """What `relay_rx` gives is always a prefix of what the far `relay_tx` took, flits and credits
    each in their order. `line.reset` loses nothing; `rst`, or `enable` low, ends the link.
    Without `epochs`, an identity has no such port, and its epoch on the line is 0.
    """

    def __init__(self, parameters: LinkParameters, *, epochs: bool = False) -> None:
        self._parameters = parameters
        link, identity = link_layout(parameters.flit_bits), IDENTITY if epochs else PLACE
        super().__init__(
            {
                "relay_tx": In(link),
                "relay_rx": Out(link),
                "link_ready": Out(1),
                "enable": In(1),
                "own": In(identity),
                "peer": Out(identity),
                **{name: Out(1) for name in _FLAGS},
                "line": Out(line_signature(parameters.flit_bits)),
            }
        )

    def build(self, m: Module) -> None:
        parameters = self._parameters
        line = m.submodules.line_side = LineSide(parameters.frame)
        handshake = m.submodules.handshake = Handshake()
        replay = m.submodules.replay = ReplayBuffer(parameters)
        sequencer = m.submodules.sequencer = Sequencer(parameters.frame)
        for unit in (handshake, replay, sequencer):
            unit.also_reset_by(~self.enable)
        expose(m, self, line, ["line", "locked", "bad_frame"])
        expose(m, self, handshake, ["broken", "stranger"])
        expose(m, self, replay, ["relay_tx", "link_ready", "replayed"])
        expose(m, self, sequencer, ["relay_rx"])
        join(m, handshake, line, ["heard_valid"])
        join(m, replay, handshake, ["joined", "trusted"])
        join(m, sequencer, handshake, ["trusted"])
        join(m, sequencer, line, ["heard"])

        item, heard = line.send.payload, line.heard.status
        m.d.comb += [
            handshake.heard_phase.eq(heard.phase),
            handshake.heard_identity.eq(heard.identity),
            replay.answer.eq(heard),
            self.peer.eq(heard.identity.as_value()),
            self.heard.eq(line.heard_valid),
            self.up.eq(handshake.joined & line.locked & ~handshake.stranger),
            # Empty items carry the status, but must not queue up ahead of the next flit.
            line.send.valid.eq(replay.offering | line.starved),
            replay.taken.eq(line.send.ready),
            *(item[field].eq(replay.cargo[field]) for field in replay.cargo.shape().members),
            item.status.number.eq(replay.number),
            item.status.round.eq(replay.round),
            item.status.expected.eq(sequencer.expected),
            item.status.asked.eq(sequencer.asked),
            item.status.phase.eq(handshake.phase),
            item.status.identity.eq(self.own.as_value()),
        ]
