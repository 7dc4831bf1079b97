"""A host's end of its streams: sources that send packets and sinks that take them."""

from typing import Annotated

from relayfab_model.kernel.bits import has, lowest
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.host.memory import Body, HostMemory, next_flit
from relayfab_model.relay.parts.bus import Bus, offer
from relayfab_model.relay.parts.ram import BLANK, Ram, RamPlan, copy_words
from relayfab_model.relay.parts.receiver import Receiver, build_receiver, take
from relayfab_model.relay.parts.serializer import (
    Serializer,
    advance,
    build_serializer,
    start_header,
)
from relayfab_model.spec.parameters import MAX_PORTS, RelayParameters


class Source(Record):
    serializer: Serializer
    body: Body
    flit: int


class Sources(Record):
    """One on each lane, indexed by the relay's port number."""

    sending: int
    taken: int
    """Lanes whose flit the relay took in the cycle before."""
    previous: int
    at: Annotated[list[Source], MAX_PORTS]


class Sink(Record):
    receiver: Receiver
    body: Body
    owner: int
    """The delivery or the message that the packet is part of, or MISSING."""
    tag: int
    """Of a result."""


class Sinks(Record):
    at: Annotated[list[Sink], MAX_PORTS]


def build_sources(sources: Sources, plan: RamPlan, parameters: RelayParameters) -> None:
    for source in sources.at[parameters.degree : parameters.ports]:
        build_serializer(source.serializer, plan, parameters.header.flits)
        source.flit = plan.payload(1)


def build_sinks(sinks: Sinks, plan: RamPlan, parameters: RelayParameters) -> None:
    for sink in sinks.at[parameters.degree : parameters.ports]:
        build_receiver(sink.receiver, plan, parameters.header.bare, 0)


@step
def start_packet(sources: Sources, port: int, header_flits: int) -> None:
    start_header(sources.at[port].serializer, header_flits)
    sources.sending |= 1 << port


@hot
def drive(sources: Sources, bus: Bus, memory: HostMemory, ram: Ram, stalled: int) -> None:
    """Offer each lane's next flit. A stall can delay an offer, but never withdraws one."""
    bus.valid &= ~sources.taken
    ports = sources.sending & ~bus.valid & ~stalled
    while ports:
        port = lowest(ports)
        ports &= ports - 1
        source = sources.at[port]
        serializer, body = source.serializer, source.body
        if serializer.left:
            offer(bus, port, serializer.front, serializer.left == 1 and body.flits == 0)
            advance(serializer, ram)
        else:
            if source.flit != BLANK:
                start = next_flit(body, ram.flit_words)
                copy_words(ram.flits, source.flit, memory.words, start, ram.flit_words)
            body.done += 1
            offer(bus, port, source.flit, body.done == body.flits)
    sources.taken = bus.valid & bus.ready & sources.sending
    sources.sending &= ~(sources.taken & bus.last)


@hot
def drain(sink: Sink, bus: Bus, port: int, memory: HostMemory, ram: Ram) -> bool:
    """Take one flit. True when it ends a header: the caller then says where the body goes."""
    receiver, body = sink.receiver, sink.body
    if receiver.in_body and ram.payloads and body.done < body.flits:
        to = next_flit(body, ram.flit_words)
        copy_words(memory.words, to, ram.flits, bus.flit[port], ram.flit_words)
        body.done += 1
    receiver.opened = 0
    take(receiver, ram, bus.flit[port], has(bus.last, port))
    return receiver.opened != 0
