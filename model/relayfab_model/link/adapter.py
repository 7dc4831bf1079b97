"""A link adapter: all that stands between one link of a relay and its transceiver."""

from typing import Any

from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.link import crossing, frame
from relayfab_model.link.handshake import Handshake, step_handshake
from relayfab_model.link.line_side import LineSide, awake, build_line_side, step_line_side
from relayfab_model.link.replay_buffer import (
    ReplayBuffer,
    build_replay_buffer,
    reset_replay_buffer,
    step_replay_buffer,
)
from relayfab_model.link.sequencer import Sequencer, step_sequencer
from relayfab_model.optical.port_map import Word
from relayfab_model.relay.parts.ram import Ram, RamPlan
from relayfab_model.spec.link import IDENTITY_FIELDS, LinkParameters

_NODE_BITS, _PORT_BITS = IDENTITY_FIELDS["node"], IDENTITY_FIELDS["port"]


class Identity(Record):
    node: int
    port: int
    epoch: int


class Adapter(Record):
    """The inputs come first, to `relay_tx`; then the outputs, to `tx_data`, valid before a step.

    A word's `flit`, and `tx_data`, are addresses in `ram.flits`, whose contents last for a cycle.
    """

    reset: int
    enable: int
    own: Identity
    relay_tx: Word
    relay_rx: Word
    """With no channel, `flit` is 0 and the RTL's data is zero."""
    link_ready: int
    locked: int
    up: int
    broken: int
    stranger: int
    bad_frame: int
    replayed: int
    heard: int
    peer: Identity
    rx_slip: int
    tx_data: int
    line: LineSide
    handshake: Handshake
    replay: ReplayBuffer
    sequencer: Sequencer


def build_adapter(adapter: Adapter, plan: RamPlan, parameters: LinkParameters) -> None:
    """With zeroed memories, it is then as the RTL is after 8 cycles of `rst`."""
    build_line_side(adapter.line, plan, parameters.frame)
    build_replay_buffer(adapter.replay, plan, parameters)
    adapter.tx_data = adapter.line.framer.word


@step
def step_adapter(adapter: Adapter, ram: Ram, light: Any, at: int) -> None:
    """`light[at : at + ram.flit_words]` is this cycle's word from the line."""
    line, handshake, replay = adapter.line, adapter.handshake, adapter.replay
    taken = awake(line) & crossing.has_room(line.outgoing)
    sent = taken & (replay.offering | line.outgoing.drained)
    if sent:
        _offer(adapter, crossing.back(line.outgoing))
    reset, joined, heard = adapter.reset | 1 - adapter.enable, handshake.joined, line.heard
    trusted = step_handshake(handshake, line.heard_valid, heard.status, reset)
    step_sequencer(adapter.sequencer, ram, adapter.relay_rx, heard, trusted, reset)
    if reset:
        reset_replay_buffer(replay)
    else:
        tx = adapter.relay_tx
        step_replay_buffer(replay, ram, line.frame, tx, joined, taken, trusted, heard.status)
    step_line_side(line, ram, sent, adapter.reset, light, at)
    _drive(adapter)


@hot
def _offer(adapter: Adapter, item: frame.Item) -> None:
    own, sequencer = adapter.own, adapter.sequencer
    frame.copy_item(item, adapter.replay.offered)
    item.status |= (
        sequencer.expected << frame.EXPECTED
        | sequencer.asked << frame.ASKED
        | adapter.handshake.phase << frame.PHASE
        | (own.node | (own.port | own.epoch << _PORT_BITS) << _NODE_BITS) << frame.IDENTITY
    )


@hot
def _drive(adapter: Adapter) -> None:
    line, handshake, peer = adapter.line, adapter.handshake, adapter.peer
    is_awake, identity = awake(line), line.heard.status >> frame.IDENTITY
    adapter.link_ready, adapter.replayed = adapter.replay.link_ready, adapter.replay.replayed
    adapter.broken, adapter.stranger = handshake.broken, handshake.stranger
    adapter.locked = line.locked.settled & is_awake
    adapter.up = handshake.joined & adapter.locked & 1 - handshake.stranger
    adapter.bad_frame = (line.bad_frame.settled ^ line.bad_frame_before) & is_awake
    adapter.heard, adapter.rx_slip = line.heard_valid, line.deframer.slip
    peer.node = identity & (1 << _NODE_BITS) - 1
    peer.port = identity >> _NODE_BITS & (1 << _PORT_BITS) - 1
    peer.epoch = identity >> _NODE_BITS + _PORT_BITS
