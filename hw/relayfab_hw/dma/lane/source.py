"""Sends the packets of this node's own tokens: their values from memory, and their COLLECTs."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.dma.layouts import BEATS_BITS, commands, tokens_to_collect, tokens_to_send
from relayfab_hw.dma.queue import carry, give, inner_queue, items, queue
from relayfab_hw.logic import named
from relayfab_hw.relay.parts.bus import flit_stream
from relayfab_hw.routing.lane_packer import LanePacker
from relayfab_hw.unit import Unit
from relayfab_model.spec.dma import Client, DmaShape


class Source(Unit):
    """A chunk is read only into room that is free. A relay that is slow to take tokens would
    otherwise hold up the reads of replies, on which it may be waiting.
    """

    def __init__(self, shape: DmaShape) -> None:
        self._shape, bits = shape, shape.relay.flit_bits
        super().__init__(
            {
                "send": In(tokens_to_send(shape)),
                "ask": In(tokens_to_collect(shape)),
                "token_flits": In(BEATS_BITS),
                "read": Out(commands(shape.flit_address_bits)),
                "values": In(items(data=bits)),
                "dispatch_in": Out(flit_stream(bits)),
                "collect": Out(flit_stream(bits)),
            }
        )

    def build(self, m: Module) -> None:
        shape, token, ask = (
            self._shape,
            queue(m, "tokens", self.send, self._shape.tokens_ahead),
            queue(m, "asks", self.ask, 2),
        )
        self._read_ahead(m)
        room = shape.chunks_ahead * shape.relay.chunk_flits
        values = queue(m, "values", self.values, room, front_register=True)
        sender, asker = self._packer(m, "sender", token), self._packer(m, "asker", ask)
        wiring.connect(m, values, sender.values)
        wiring.connect(m, sender.dispatch_in, wiring.flipped(self.dispatch_in))
        wiring.connect(m, asker.collect, wiring.flipped(self.collect))
        m.d.comb += [
            sender.pairs.eq(token.p.pairs),
            sender.pair_flits.eq(token.p.pair_flits),
            sender.token_flits.eq(self.token_flits),
            asker.is_collect.eq(1),
            asker.token_flits.eq(ask.p.flits),
        ]

    def _packer(self, m: Module, name: str, token: Any) -> LanePacker:
        packer = m.submodules[name] = LanePacker.of(self._shape.relay, lanes=1)
        started = Signal(name=f"{name}_started")
        m.d.comb += [
            packer.header.eq(token.p.header),
            packer.start.eq(token.valid & ~started),
            token.ready.eq(started & ~packer.busy),
        ]
        m.d.sync += started.eq(token.valid & ~token.ready)
        return packer

    def _read_ahead(self, m: Module) -> None:
        shape, chunk_flits, sent = self._shape, self._shape.relay.chunk_flits, self.dispatch_in
        back, unread = inner_queue(m, "unread", shape.tokens_ahead, address=shape.flit_address_bits)
        m.d.comb += [back.valid.eq(self.send.valid), back.p.address.eq(self.send.p.address)]
        address, left = Signal(shape.flit_address_bits), Signal(BEATS_BITS)
        held, is_last = (
            Signal(range(shape.chunks_ahead + 1)),
            named(m, "is_last", left <= chunk_flits),
        )
        beats = Mux(is_last, left, chunk_flits)[: chunk_flits.bit_length()]
        carry(m, self.read, address=address, beats=beats, mark=Client.TOKEN)
        with m.If(left == 0):
            m.d.comb += unread.ready.eq(1)
            with m.If(unread.valid):
                m.d.sync += [address.eq(unread.p.address), left.eq(self.token_flits)]
        with m.Elif((held != shape.chunks_ahead) & self.read.ready):
            give(m, self.read)
            m.d.sync += [
                address.eq(address + chunk_flits),
                left.eq(Mux(is_last, 0, left - chunk_flits)),
            ]
        m.d.sync += held.eq(held + self.read.valid - (sent.valid & sent.ready & sent.p.last))
