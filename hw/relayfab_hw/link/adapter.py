"""A link adapter: all that stands between one link of a relay and its transceiver."""

from amaranth import Module
from amaranth.lib.wiring import In, Out

from relayfab_hw.link.frame import IDENTITY, FrameShape
from relayfab_hw.link.handshake import Handshake
from relayfab_hw.link.line_side import LineSide, line_signature
from relayfab_hw.link.parameters import LinkParameters
from relayfab_hw.link.replay_buffer import ReplayBuffer
from relayfab_hw.link.sequencer import Sequencer
from relayfab_hw.relay.relay import link_layout
from relayfab_hw.unit import Unit, expose, join


class LinkAdapter(Unit):
    """What `relay_rx` gives is always a prefix of what the far `relay_tx` took, flits and credits
    each in their order. `line.reset` loses nothing; `rst`, or `enable` low, ends the link.
    """

    def __init__(self, parameters: LinkParameters) -> None:
        self._parameters = parameters
        link = link_layout(parameters.flit_bits)
        super().__init__(
            {
                "relay_tx": In(link),
                "relay_rx": Out(link),
                "link_ready": Out(1),
                "enable": In(1),
                "own": In(IDENTITY),
                "peer": Out(IDENTITY),
                **{name: Out(1) for name in ("locked", "up", "broken", "bad_frame", "replayed")},
                "line": Out(line_signature(parameters.flit_bits)),
            }
        )

    def build(self, m: Module) -> None:
        parameters = self._parameters
        shape = FrameShape(word_bits=parameters.flit_bits, slots=parameters.frame_flits)
        line = m.submodules.line_side = LineSide(shape)
        handshake = m.submodules.handshake = Handshake()
        replay = m.submodules.replay = ReplayBuffer(parameters)
        sequencer = m.submodules.sequencer = Sequencer(flit_bits=parameters.flit_bits)
        for unit in (handshake, replay, sequencer):
            unit.also_reset_by(~self.enable)
        expose(m, self, line, ["line", "locked", "bad_frame"])
        expose(m, self, handshake, ["broken"])
        expose(m, self, replay, ["relay_tx", "link_ready", "replayed"])
        expose(m, self, sequencer, ["relay_rx"])
        join(m, handshake, line, ["heard_valid"])
        join(m, replay, handshake, ["joined", "trusted"])
        join(m, sequencer, handshake, ["trusted"])
        join(m, sequencer, line, ["heard"])

        item, heard = line.send.payload, line.heard.status
        m.d.comb += [
            handshake.heard_phase.eq(heard.phase),
            replay.answer.eq(heard),
            self.peer.eq(heard.identity),
            self.up.eq(handshake.joined & line.locked),
            # Empty items carry the status, but must not queue up ahead of the next flit.
            line.send.valid.eq(replay.offering | line.starved),
            replay.taken.eq(line.send.ready),
            item.data.eq(replay.data),
            item.tag.eq(replay.tag),
            item.status.number.eq(replay.number),
            item.status.round.eq(replay.round),
            item.status.expected.eq(sequencer.expected),
            item.status.asked.eq(sequencer.asked),
            item.status.phase.eq(handshake.phase),
            item.status.identity.eq(self.own),
        ]
