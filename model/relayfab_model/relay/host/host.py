"""A host: sends its tokens, stores those that come, asks for results, and answers requests."""

from typing import Annotated

from relayfab_model.kernel.bits import has, lowest, next_in_turn, population, with_bit
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.host.memory import (
    MISSING,
    HostMemory,
    aim,
    chunk_length,
    find_message,
    index_slot,
    next_flit,
)
from relayfab_model.relay.host.planner import Planner, build_planner, planner_work, step_planner
from relayfab_model.relay.host.streams import (
    Sink,
    Sinks,
    Source,
    Sources,
    build_sinks,
    build_sources,
    drain,
    drive,
    start_packet,
)
from relayfab_model.relay.parts.bus import Bus
from relayfab_model.relay.parts.fifo import Fifo, build_fifo, pop, push
from relayfab_model.relay.parts.header import clear, entry_field, get, header_flits, put
from relayfab_model.relay.parts.ram import Ram, RamPlan, copy_flits, copy_words
from relayfab_model.relay.relay import Relay
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import MAX_PORTS, RelayParameters

PACE_BITS = 8


class Stalls(Record):
    """The lanes of each stream that the host holds up in this cycle."""

    dispatch_in: int
    dispatch_out: int
    collect: int
    request: int
    reply: int
    result: int
    loads: int
    """Bit 0 is `loads_in`, and bit 1 `loads_out`."""


class Host(Record):
    node: int
    epoch: int
    lanes: int
    """A mask of the relay's ports that are lanes."""
    entry_bits: int
    bare_flits: int
    landing_cells: int
    first_message: int
    end_message: int
    first_delivery: int
    next_delivery: int
    end_delivery: int
    to_dispatch: int
    """Chunks not yet started; they go in order of message, then chunk."""
    to_collect: int
    window_left: int
    collect_due: int
    """When its next COLLECT may leave, in cycles with PACE_BITS of fraction."""
    collect_period: int
    last_first: int
    """It asks for its tokens in the reverse of the order in which it sent them."""
    spare_lane: int
    """A mask of the lane, if any, that no link's packets reach."""
    on_spare_lane: int
    """The COLLECTs that it has in flight there."""
    received: int
    """Whole packets on `dispatch_out`, `loads_out` and `result` in this phase."""
    received_cycle: int
    strays: int
    """Packets that this host had no place for."""
    requested: int
    """Lanes with a request to answer."""
    request_headers: int
    stalls: Stalls
    planner: Planner
    dispatch_in: Sources
    collect: Sources
    reply: Sources
    kept: Sink
    dispatch_out: Sinks
    request: Sinks
    result: Sinks
    requests: Annotated[list[Fifo], MAX_PORTS]


def build_host(host: Host, plan: RamPlan, parameters: RelayParameters) -> None:
    host.lanes = (1 << parameters.ports) - (1 << parameters.degree)
    host.spare_lane = host.lanes >> 2 * parameters.degree << 2 * parameters.degree
    host.entry_bits = parameters.header.entry_bits
    host.bare_flits = parameters.header.bare.flits
    host.landing_cells = parameters.landing_cells
    host.request_headers = plan.flits(parameters.ports * host.landing_cells * host.bare_flits)
    build_planner(host.planner, plan, parameters)
    for sources in (host.dispatch_in, host.collect, host.reply):
        build_sources(sources, plan, parameters)
    for sinks in (host.dispatch_out, host.request, host.result):
        build_sinks(sinks, plan, parameters)
    for requests in host.requests[parameters.degree : parameters.ports]:
        build_fifo(requests, plan, parameters.landing_cells)


@step
def _keep_own_copy(host: Host, source: Source, memory: HostMemory, ram: Ram, cycle: int) -> None:
    """Sent through the relay, it would come back on a lane that a link already fills."""
    header, body, sink = source.serializer.header, source.body, host.kept
    put(ram.flits, header, wire.Field(wire.FIXED_BITS + host.entry_bits - 1, 1), 0)
    _open_delivery(host, sink, memory, ram, header)
    host.received, host.received_cycle = host.received + 1, cycle
    if sink.body.flits:
        memory.deliveries[sink.owner].arrived_cycle = cycle
    for flit in range(sink.body.flits if ram.payloads else 0):
        body.done = sink.body.done = flit
        to, start = next_flit(sink.body, ram.flit_words), next_flit(body, ram.flit_words)
        copy_words(memory.words, to, memory.words, start, ram.flit_words)
    body.done = 0


@step
def _lanes_to_collect_on(host: Host, free: int, for_itself: int) -> int:
    """The reply for its own token comes on the lane of its COLLECT, best clear of a link's."""
    has_room = 4 * host.on_spare_lane < 3 * host.landing_cells
    best = free & (host.spare_lane if for_itself and has_room else ~host.spare_lane)
    return best if best else free


@step
def _start_own_chunk(
    host: Host,
    sources: Sources,
    memory: HostMemory,
    ram: Ram,
    left: int,
    with_body: int,
    cycle: int,
) -> None:
    """Start the DISPATCH or the COLLECT of the next of `left` chunks, on the next free lane."""
    index, chunk = divmod(host.end_message * memory.chunks - left, memory.chunks)
    if host.last_first and not with_body:
        index = host.first_message + host.end_message - 1 - index
    message = memory.messages[index]
    if chunk == 0 and with_body:
        message.sent_cycle = cycle
    elif chunk == 0:
        message.asked_cycle = cycle
    for_itself = has(int(memory.entries[message.first_entry]), host.entry_bits - 1)
    free = host.lanes & ~sources.sending
    port = next_in_turn(
        free if with_body else _lanes_to_collect_on(host, free, for_itself), sources.previous
    )
    if with_body or not has(host.spare_lane, port):
        sources.previous = port
    host.on_spare_lane += has(host.spare_lane, port) * (1 - with_body)
    flits, header, body = ram.flits, sources.at[port].serializer.header, sources.at[port].body
    pairs = message.pairs if with_body and chunk == 0 else 0
    aim(body, memory, ram.flit_words, chunk, message.values_at, message.pairs_at, pairs)
    length = header_flits(message.entries, host.entry_bits, ram.flit_words)
    clear(flits, header, length * ram.flit_words)
    put(flits, header, wire.EPOCH, host.epoch)
    put(flits, header, wire.ENTRIES, message.entries)
    put(flits, header, wire.FORMAT, memory.format_code)
    put(flits, header, wire.LENGTH, body.flits)
    put(flits, header, wire.PAIRS, pairs)
    put(flits, header, wire.SOURCE, host.node)
    put(flits, header, wire.TOKEN, message.token)
    put(flits, header, wire.COPY, message.copy_number)
    put(flits, header, wire.CHUNK, chunk)
    for entry in range(message.entries):
        value = int(memory.entries[message.first_entry + entry])
        put(flits, header, entry_field(entry, host.entry_bits), value)
    if with_body and for_itself and message.entries > 1:
        _keep_own_copy(host, sources.at[port], memory, ram, cycle)
    body.flits *= with_body
    start_packet(sources, port, length)


@step
def _delivery_of(host: Host, memory: HostMemory, ram: Ram, header: int, create: int) -> int:
    source, token = get(ram.flits, header, wire.SOURCE), get(ram.flits, header, wire.TOKEN)
    if host.first_delivery == host.end_delivery:
        return MISSING
    if get(ram.flits, header, wire.CHUNK) >= memory.chunks:
        return MISSING
    slot = index_slot(memory, host.first_delivery, host.end_delivery, source, token)
    if create and memory.index[slot] == MISSING and host.next_delivery < host.end_delivery:
        memory.index[slot] = host.next_delivery
        memory.deliveries[host.next_delivery].source = source
        memory.deliveries[host.next_delivery].token = token
        host.next_delivery += 1
    return int(memory.index[slot])


@step
def _open_delivery(host: Host, sink: Sink, memory: HostMemory, ram: Ram, header: int) -> None:
    index = _delivery_of(host, memory, ram, header, 1)
    chunk, pairs = get(ram.flits, header, wire.CHUNK), get(ram.flits, header, wire.PAIRS)
    sink.body.flits, sink.owner = 0, index
    if index == MISSING or pairs > memory.most_pairs:
        host.strays += 1
        return
    delivery = memory.deliveries[index]
    delivery.pairs += pairs
    memory.delivered[index, chunk] += 1
    aim(sink.body, memory, ram.flit_words, chunk, delivery.values_at, delivery.pairs_at, pairs)


@step
def _open_result(host: Host, sink: Sink, memory: HostMemory, ram: Ram) -> None:
    header = sink.receiver.header
    token, copy = get(ram.flits, header, wire.TOKEN), get(ram.flits, header, wire.COPY)
    index = find_message(memory, host.first_message, host.end_message, token, copy)
    chunk = get(ram.flits, header, wire.CHUNK)
    sink.body.flits, sink.owner = 0, index
    if index == MISSING or chunk >= memory.chunks:
        host.strays += 1
        return
    memory.returned[index, chunk] += 1
    aim(sink.body, memory, ram.flit_words, chunk, memory.messages[index].result_at, 0, 0)


@step
def _request_header(host: Host, ram: Ram, port: int, cell: int) -> int:
    return (
        host.request_headers + (port * host.landing_cells + cell) * host.bare_flits * ram.flit_words
    )


@step
def _take_requests(host: Host, relay: Relay, memory: HostMemory, ram: Ram, ports: int) -> None:
    while ports:
        port = lowest(ports)
        ports &= ports - 1
        sink = host.request.at[port]
        if drain(sink, relay.combiner.collector.out, port, memory, ram):
            cell = get(ram.flits, sink.receiver.header, wire.CELL)
            saved = _request_header(host, ram, port, cell)
            copy_flits(ram, saved, sink.receiver.header, host.bare_flits)
            push(host.requests[port], ram.tables, cell)
            host.requested |= 1 << port


@step
def _start_reply(host: Host, memory: HostMemory, ram: Ram, port: int) -> None:
    """A reply is the request's own header, then the chunk that it asks for."""
    request = _request_header(host, ram, port, pop(host.requests[port], ram.tables))
    host.requested = with_bit(host.requested, port, host.requests[port].count)
    index = _delivery_of(host, memory, ram, request, 0)
    chunk = get(ram.flits, request, wire.CHUNK)
    if index == MISSING or get(ram.flits, request, wire.LENGTH) != chunk_length(memory, chunk):
        host.strays += 1
        return
    source = host.reply.at[port]
    copy_flits(ram, source.serializer.header, request, host.bare_flits)
    aim(source.body, memory, ram.flit_words, chunk, memory.deliveries[index].values_at, 0, 0)
    start_packet(host.reply, port, host.bare_flits)


@hot
def _send(host: Host, relay: Relay, memory: HostMemory, ram: Ram, cycle: int) -> None:
    if host.to_dispatch > host.planner.unplanned and host.lanes & ~host.dispatch_in.sending:
        _start_own_chunk(host, host.dispatch_in, memory, ram, host.to_dispatch, 1, cycle)
        host.to_dispatch -= 1
    may_collect = host.to_collect and host.window_left and cycle << PACE_BITS >= host.collect_due
    if may_collect and host.lanes & ~host.collect.sending:
        host.collect_due += host.collect_period
        _start_own_chunk(host, host.collect, memory, ram, host.to_collect, 0, cycle)
        host.to_collect -= 1
        host.window_left -= 1
    ports = host.requested & ~host.reply.sending
    while ports:
        _start_reply(host, memory, ram, lowest(ports))
        ports &= ports - 1
    drive(host.dispatch_in, relay.multicast.into, memory, ram, host.stalls.dispatch_in)
    drive(host.collect, relay.combiner.collector.into, memory, ram, host.stalls.collect)
    drive(host.reply, relay.combiner.into, memory, ram, host.stalls.reply)


@hot
def _accept(host: Host, bus: Bus, stalled: int) -> int:
    """Be ready on the lanes that are not stalled. Returns those on which a flit moves."""
    bus.ready = bus.ready & ~host.lanes | host.lanes & ~stalled
    return bus.valid & bus.ready & host.lanes


@hot
def _receive(host: Host, relay: Relay, memory: HostMemory, ram: Ram, cycle: int) -> None:
    tokens, sums = relay.multicast.out, relay.combiner.out
    deliveries = _accept(host, tokens, host.stalls.dispatch_out)
    results = _accept(host, sums, host.stalls.result)
    requests = _accept(host, relay.combiner.collector.out, host.stalls.request)
    if deliveries & tokens.last or results & sums.last:
        answered = population(results & sums.last)
        host.received += population(deliveries & tokens.last) + answered
        host.received_cycle = cycle
        host.window_left += answered
        host.on_spare_lane -= results & sums.last & host.spare_lane != 0
    if requests:
        _take_requests(host, relay, memory, ram, requests)
    while deliveries:
        port = lowest(deliveries)
        deliveries &= deliveries - 1
        sink = host.dispatch_out.at[port]
        if drain(sink, tokens, port, memory, ram):
            _open_delivery(host, sink, memory, ram, sink.receiver.header)
        if has(tokens.last, port) and 0 <= sink.owner < len(memory.deliveries):
            memory.deliveries[sink.owner].arrived_cycle = cycle
    while results:
        port = lowest(results)
        results &= results - 1
        sink = host.result.at[port]
        if drain(sink, sums, port, memory, ram):
            _open_result(host, sink, memory, ram)
        if has(sums.last, port) and 0 <= sink.owner < len(memory.messages):
            memory.messages[sink.owner].answered_cycle = cycle


@hot
def host_work(host: Host) -> int:
    """Zero if it will do nothing until the relay does."""
    sending = host.dispatch_in.sending | host.collect.sending | host.reply.sending
    to_start = host.to_dispatch - host.planner.unplanned | min(host.to_collect, host.window_left)
    return sending | host.requested | to_start | planner_work(host.planner)


@hot
def step_host(host: Host, relay: Relay, memory: HostMemory, ram: Ram, cycle: int) -> None:
    """Sending comes first, so that nothing sent depends on what arrives in the same cycle."""
    summer = relay.summer
    if summer.host and step_planner(host.planner, summer, memory, ram, host.stalls.loads, cycle):
        host.received, host.received_cycle = host.received + 1, cycle
    _send(host, relay, memory, ram, cycle)
    _receive(host, relay, memory, ram, cycle)
