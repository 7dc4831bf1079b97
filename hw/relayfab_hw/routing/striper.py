"""Sends one token at a time, with its chunks dealt to the lanes in turn."""

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In

from relayfab_hw.logic import any_of
from relayfab_hw.routing.lane_packer import LanePacker
from relayfab_hw.routing.ports import pairs_layout, striping_members
from relayfab_hw.unit import Unit
from relayfab_model.spec.parameters import RelayParameters


class Striper(Unit):
    """It takes `planned` once the token has left."""

    def __init__(self, relay: RelayParameters) -> None:
        self._relay = relay
        planned = In(stream.Signature(pairs_layout(relay)))
        super().__init__({"planned": planned, **striping_members(relay)})

    def build(self, m: Module) -> None:
        relay, token, started = self._relay, self.planned, Signal()
        lanes = [LanePacker.of(relay, lanes=relay.lanes) for _ in range(relay.lanes)]
        for index, lane in enumerate(lanes):
            m.submodules[f"lane_{index}"] = lane
            m.d.comb += [
                lane.lane.eq(index),
                lane.header.eq(token.p.header),
                lane.pairs.eq(token.p.pairs),
                lane.pair_flits.eq(token.p.pair_flits),
                lane.token_flits.eq(Mux(token.p.collect, self.result_flits, self.dispatch_flits)),
                lane.is_collect.eq(token.p.collect),
                lane.start.eq(token.valid & ~started),
            ]
            wiring.connect(m, wiring.flipped(self.values[index]), lane.values)
            wiring.connect(m, lane.dispatch_in, wiring.flipped(self.dispatch_in[index]))
            wiring.connect(m, lane.collect, wiring.flipped(self.collect[index]))
        m.d.comb += token.ready.eq(started & ~any_of(lane.busy for lane in lanes))
        m.d.sync += started.eq(token.valid & ~token.ready)
