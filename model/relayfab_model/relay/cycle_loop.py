"""The compiled loop over nodes and cycles."""

from typing import Any

from relayfab_model.kernel.jit import hot, kernel, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.host.host import host_work, step_host
from relayfab_model.relay.host.memory import HostMemory
from relayfab_model.relay.host.state import Host
from relayfab_model.relay.link import (
    Links,
    Memories,
    anything_arrives,
    carry_credit,
    carry_flits,
    deliver,
    forget,
    resting,
)
from relayfab_model.relay.optical_node import OpticalNodes, enter_cycle, leave_cycle
from relayfab_model.relay.parts.bus import Bus
from relayfab_model.relay.parts.ram import Ram
from relayfab_model.relay.probe import Probe, sample_credits, sample_ports
from relayfab_model.relay.relay import Relay, relay_work, share_links, step_relay
from relayfab_model.spec.tree_rule import link_hash

_hash = step(link_hash)
_BURST_CYCLES = 16


class Node(Record):
    moved_cycle: int
    """The last cycle in which a flit moved here."""
    links: Links
    relay: Relay
    host: Host


class Clock(Record):
    cycle: int
    phase_start: int
    lookahead: int
    """No flit arrives sooner than this after it is sent, so a node can run that far alone."""
    flit_words: int
    payloads: int
    stall_seed: int
    stall_threshold: int
    """Out of 2³²: the chance that a port stalls for a cycle, and again that it does for a burst."""


@step
def stalled(clock: Clock, node: int, stream: int, ports: int, cycle: int) -> int:
    elapsed = cycle - clock.phase_start & 0x3FFF_FFFF
    mask = 0
    port = 0
    while ports >> port:
        key = (node * 8 + stream) * 64 + port
        single = _hash(clock.stall_seed, elapsed, 2 * key)
        burst = _hash(clock.stall_seed, elapsed // _BURST_CYCLES, 2 * key + 1)
        mask |= int(min(single, burst) < clock.stall_threshold) << port
        port += 1
    return mask & ports


@step
def _draw_stalls(clock: Clock, node: Node, index: int, cycle: int) -> None:
    stalls, lanes, links = node.host.stalls, node.host.lanes, node.relay.link_ports
    stalls.dispatch_in = stalled(clock, index, 0, lanes, cycle)
    stalls.dispatch_out = stalled(clock, index, 1, lanes, cycle)
    stalls.collect = stalled(clock, index, 2, lanes, cycle)
    stalls.request = stalled(clock, index, 3, lanes, cycle)
    stalls.reply = stalled(clock, index, 4, lanes, cycle)
    stalls.result = stalled(clock, index, 5, lanes, cycle)
    if node.relay.summer.host:
        stalls.loads = stalled(clock, index, 7, 0b11, cycle)
    node.relay.link_ready = links & ~stalled(clock, index, 6, links, cycle)


@hot
def _moving(bus: Bus) -> int:
    return bus.valid & bus.ready


@hot
def anything_moves(relay: Relay) -> int:
    combiner = relay.combiner
    return (
        _moving(relay.multicast.into)
        | _moving(relay.multicast.out)
        | _moving(combiner.collector.into)
        | _moving(combiner.collector.out)
        | _moving(combiner.into)
        | _moving(combiner.out)
        | combiner.pool.summing
        | _moving(relay.summer.into)
        | _moving(relay.summer.out)
    )


@step
def _run_node(
    clock: Clock,
    node: Node,
    index: int,
    memories: Memories,
    memory: HostMemory,
    optical: OpticalNodes,
    probe: Probe,
    end: int,
) -> None:
    ram = Ram(memories.tables[index], memories.flits[index], clock.flit_words, clock.payloads != 0)
    calendar, relay, links = memories.calendars[index], node.relay, node.links
    probing, controlled = len(probe.raw) != 0, len(optical.at) != 0
    may_sleep = not (probing or controlled)
    asleep = may_sleep and not relay_work(relay) | host_work(node.host)
    for cycle in range(clock.cycle, end):
        if asleep and not anything_arrives(links, calendar, cycle):
            continue
        if clock.stall_threshold:
            _draw_stalls(clock, node, index, cycle)
        elif controlled or links.slow:
            relay.link_ready = relay.link_ports
        if links.slow:
            relay.link_ready &= ~resting(links, cycle - clock.phase_start)
        awake = not controlled or enter_cycle(
            optical, index, relay, links, calendar, ram, probe, cycle
        )
        if awake:
            deliver(links, relay, ram, calendar, cycle)
            share_links(relay)
            step_host(node.host, relay, memory, ram, cycle)
        if probing:
            sample_ports(probe, index, relay, links, memories, ram, cycle)
        if awake:
            if anything_moves(relay):
                node.moved_cycle = cycle
                carry_flits(links, relay, memories, ram, cycle)
            step_relay(relay, ram, cycle)
            carry_credit(links, relay, memories, cycle)
            forget(links, calendar, cycle)
            if may_sleep:
                asleep = node.moved_cycle != cycle and not relay_work(relay) | host_work(node.host)
        if probing:
            sample_credits(probe, index, relay, links.degree)
        if controlled:
            leave_cycle(optical, index, links, calendar, ram)


@kernel
def run_cycles(
    clocks: list[Clock],
    nodes: list[Node],
    members: Any,
    memories: Memories,
    memory: HostMemory,
    optical: OpticalNodes,
    probe: Probe,
    cycles: int,
    packets: int,
) -> int:
    """Run `members` for `cycles`, or until their hosts have `packets`. Returns how many they have.

    Each node runs a whole lookahead at a time, which keeps its state in the processor's cache.
    """
    clock = clocks[0]
    stop = clock.cycle + cycles
    received = 0
    while clock.cycle < stop:
        end = min(stop, clock.cycle + clock.lookahead)
        received = 0
        for index in members:
            _run_node(clock, nodes[index], index, memories, memory, optical, probe, end)
            received += nodes[index].host.received
        clock.cycle = end
        if received >= packets:
            break
    return received
