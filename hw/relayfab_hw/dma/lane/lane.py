"""A lane's units, joined to each other and to the two halves of its master."""

from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.dma.lane.gatherer import Gatherer
from relayfab_hw.dma.lane.requests import Requests
from relayfab_hw.dma.lane.source import Source
from relayfab_hw.dma.lane.storer import Storer
from relayfab_hw.dma.lane.weigher import Weigher
from relayfab_hw.dma.layouts import commands
from relayfab_hw.dma.queue import items
from relayfab_hw.unit import Unit, expose
from relayfab_model.spec import dma
from relayfab_model.spec.dma import Client, DmaShape

_PORTS = {
    Source: ("send", "dispatch_in", "collect"),
    Storer: (
        *("table", "place", "dispatch", "batch", "receiving", "dispatch_out", "result", "blank"),
        *("ask", "answered", "index", "write", "beat"),
    ),
    Requests: ("request", "batch", "place"),
    Gatherer: ("batch", "posting"),
    Weigher: ("reply", "replied"),
}


class Lane(Unit):
    def __init__(self, shape: DmaShape) -> None:
        self._shape = shape
        members: dict[str, wiring.Member] = {}
        for part, names in _PORTS.items():
            members |= {name: part(shape).signature.members[name] for name in names}
        super().__init__(
            {
                **members,
                "collect_token": Source(shape).signature.members["ask"],
                "read": Out(commands(shape.flit_address_bits)).array(len(Client)),
                "fetched": In(items(data=shape.relay.flit_bits, mark=dma.MARK_BITS, last=1)),
                "stray_packet": Out(1),
                "stray_expert": Out(1),
            }
        )

    def build(self, m: Module) -> None:
        source, storer, requests, gatherer, weigher = parts = [each(self._shape) for each in _PORTS]
        for part in parts:
            m.submodules[type(part).__name__.lower()] = part
            expose(m, self, part, _PORTS[type(part)])
        wiring.connect(m, wiring.flipped(self.collect_token), source.ask)
        wiring.connect(m, requests.opened, gatherer.opened)
        wiring.connect(m, gatherer.bounced, requests.bounced)
        wiring.connect(m, gatherer.term, weigher.term)
        wiring.connect(m, gatherer.header, weigher.header)
        fetched = self.fetched
        for client, reader, taker in (
            (Client.TOKEN, source, source.values),
            (Client.RECORD, requests, gatherer.record),
            (Client.OUTPUT, gatherer, weigher.output),
        ):
            wiring.connect(m, reader.read, wiring.flipped(self.read[client]))
            m.d.comb += taker.valid.eq(fetched.valid & (fetched.p.mark == client))
            m.d.comb += taker.p.data.eq(fetched.p.data)
        m.d.comb += [
            weigher.output.p.last.eq(fetched.p.last),
            fetched.ready.eq(
                fetched.valid & ((fetched.p.mark != Client.OUTPUT) | weigher.output.ready)
            ),
            source.token_flits.eq(self.dispatch.token_flits),
            self.stray_packet.eq(storer.stray_packet | requests.stray | gatherer.stray_packet),
            self.stray_expert.eq(storer.stray_expert | gatherer.stray_expert),
        ]
