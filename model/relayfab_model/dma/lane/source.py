"""Sends the packets of this node's own tokens: their values from memory, and their COLLECTs."""

from relayfab_model.dma.lane.lane_packer import (
    LanePacker,
    build_lane_packer,
    drive_lane_packer,
    step_lane_packer,
)
from relayfab_model.dma.queue import (
    Now,
    Plan,
    Queue,
    build_queue,
    front,
    has_item,
    has_room,
    pop,
    push_command,
)
from relayfab_model.kernel.bits import has
from relayfab_model.kernel.jit import hot
from relayfab_model.kernel.record import Record
from relayfab_model.relay.relay import Relay
from relayfab_model.spec.dma import Client

TOKEN = int(Client.TOKEN)


class Source(Record):
    tokens: Queue
    asks: Queue
    unread: Queue
    values: Queue
    address: int
    left: int
    held: int
    sender: LanePacker
    asker: LanePacker


def build_source(source: Source, plan: Plan) -> None:
    relay, words, ahead = plan.shape.relay, plan.ram.flit_words, plan.shape.tokens_ahead
    build_queue(source.tokens, plan, ahead, (relay.header.flits + relay.pair_flits) * words)
    build_queue(source.asks, plan, 2, relay.header.flits * words)
    build_queue(source.unread, plan, ahead)
    build_queue(source.values, plan, plan.shape.chunks_ahead * relay.chunk_flits, words)
    build_lane_packer(source.sender, plan, is_collect=False)
    build_lane_packer(source.asker, plan, is_collect=True)


@hot
def drive_source(source: Source, now: Now, relay: Relay, port: int) -> None:
    drive_lane_packer(source.sender, now, source.tokens, source.values, relay.multicast.into, port)
    drive_lane_packer(
        source.asker, now, source.asks, source.values, relay.combiner.collector.into, port
    )


@hot
def step_source(
    source: Source, now: Now, relay: Relay, port: int, reads: Queue, token_flits: int
) -> None:
    tokens, collects, sizes = relay.multicast.into, relay.combiner.collector.into, now.sizes
    if not source.left:
        if has_item(source.unread, now):
            source.address, source.left = pop(source.unread, now).address, token_flits
    elif source.held != sizes.chunks_ahead and has_room(reads, now):
        beats = min(source.left, sizes.chunk_flits)
        push_command(reads, now, source.address, beats, TOKEN)
        source.address, source.left, source.held = (
            source.address + beats,
            source.left - beats,
            source.held + 1,
        )
    source.held -= has(tokens.valid & tokens.ready & tokens.last, port)
    pair_flits, sum_flits = front(source.tokens, now).word, front(source.asks, now).beats
    step_lane_packer(
        source.sender, now, source.tokens, source.values, tokens, port, token_flits, pair_flits
    )
    step_lane_packer(source.asker, now, source.asks, source.values, collects, port, sum_flits, 0)
