"""Gives each planned token to a lane."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from relayfab_hw.dma.layouts import dispatch_layout, tokens_to_send
from relayfab_hw.logic import named, round_robin
from relayfab_hw.relay.parts.header import get
from relayfab_hw.routing.planner import sharing_members
from relayfab_hw.unit import Unit
from relayfab_model.spec import wire
from relayfab_model.spec.dma import DmaShape


def kept_layout(shape: DmaShape) -> data.StructLayout:
    """A token's header, for the collector."""
    return data.StructLayout({"valid": 1, "header": shape.relay.header.bits})


def lane_for(
    m: Module, shape: DmaShape, header: Value, lanes: list[Any], *, wanted: Value, strict: bool
) -> Value:
    """A mask, or 0 to wait. What comes back to this node takes the spare lane, clear of a link's.

    Unless `strict`, that takes another lane if the spare one is full.
    """
    free = named(m, "free", Cat(each.ready for each in lanes))
    spare = named(m, "spare", free & shape.spare_lane)
    is_own = header[wire.FIXED_BITS + shape.relay.degree] & bool(shape.spare_lane)
    on_spare = named(m, "on_spare", is_own if strict else is_own & spare.any())
    others = named(m, "others", free ^ spare)
    turn = round_robin(m, "turn", others, wanted & ~on_spare & others.any())
    return named(m, "lane", Mux(wanted, Mux(on_spare, spare, turn), 0))


class Sender(Unit):
    def __init__(self, shape: DmaShape) -> None:
        self._shape = shape
        super().__init__(
            {
                "start": In(1),
                "dispatch": In(dispatch_layout(shape)),
                "planned": sharing_members(shape.relay)["planned"].flip(),
                "send": Out(tokens_to_send(shape)).array(shape.relay.lanes),
                "kept": Out(kept_layout(shape)),
            }
        )

    def build(self, m: Module) -> None:
        token, dispatch, at = self.planned, self.dispatch, wire.BATCH.offset
        address = Signal(self._shape.flit_address_bits)
        header = named(
            m, "header", Cat(token.p.header[:at], dispatch.tag, token.p.header[at + 1 :])
        )
        has_tree = named(m, "has_tree", get(header, wire.ENTRIES).any())
        lane = lane_for(
            m, self._shape, header, self.send, wanted=token.valid & has_tree, strict=True
        )
        for send, chosen in zip(self.send, lane, strict=True):
            m.d.comb += [
                send.valid.eq(chosen),
                send.payload.eq(Cat(header, token.p.pairs, token.p.pair_flits, address)),
            ]
        m.d.comb += [
            token.ready.eq(token.valid & (lane.any() | ~has_tree)),
            self.kept.valid.eq(token.valid),
            self.kept.header.eq(header),
        ]
        with m.If(self.start):
            m.d.sync += address.eq(dispatch.activations)
        with m.Elif(token.ready):
            m.d.sync += address.eq(address + dispatch.token_flits)
