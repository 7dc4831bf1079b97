"""Who waits for whom in a fabric that has stopped."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from relayfab_model.relay.combine.collector import job_field, level_of, operand_ports
from relayfab_model.relay.combine.landing import AWAITED
from relayfab_model.relay.cycle_loop import Node
from relayfab_model.relay.fabric import Fabric
from relayfab_model.relay.parts.cell_pool import has_cell
from relayfab_model.relay.parts.control import NONE
from relayfab_model.relay.parts.ram import Ram
from relayfab_model.spec import wire

_MOST_LINES = 40


def who_waits(fabric: Fabric) -> str:
    """Causes, such as a dropped packet or a link that is off, come before their effects."""
    causes: list[str] = []
    effects: list[str] = []
    for index, node in enumerate(fabric.nodes):
        ram = Ram(
            fabric.memories.tables[index], fabric.memories.flits[index], fabric.flit_words, False
        )
        causes += (f"node {index}: {line}" for line in _causes(node))
        effects += (f"node {index}: {line}" for line in _effects(node, ram))
    lines = causes + effects
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"and {len(lines) - _MOST_LINES} more"]
    return "\n".join("  " + line for line in lines)


def _far_end(node: Node, port: int) -> str:
    if port >= node.links.degree:
        return f"its host (lane {port - node.links.degree})"
    if not node.links.at[port].latency_cycles:  # behind a port map
        return f"logical port {port}"
    return f"node {node.links.at[port].node} (port {port})"


def _causes(node: Node) -> Iterator[str]:
    relay = node.relay
    if relay.control.stale or relay.control.malformed:
        yield f"dropped {relay.control.stale} stale and {relay.control.malformed} malformed packets"
    if node.host.strays:
        yield f"its host got {node.host.strays} packets that it had no place for"
    buses = {
        "DISPATCH": relay.multicast.out,
        "COLLECT": relay.combiner.collector.out,
        "PARTIAL": relay.combiner.out,
    }
    for kind, bus in buses.items():
        for port in range(relay.combiner.ports):
            if (bus.valid & ~bus.ready) >> port & 1:
                yield f"a {kind} waits for {_far_end(node, port)}, which takes no flit"
    for port in range(node.links.degree):
        if (relay.summer.out.valid & ~relay.summer.out.ready) >> port & 1:
            yield f"a LOADS packet waits for {_far_end(node, port)}, which takes no flit"


def _effects(node: Node, ram: Ram) -> Iterator[str]:
    multicast, landings = node.relay.multicast, node.relay.combiner.landings
    yield from _missing_loads(node)
    for port in range(node.links.degree):
        queues = multicast.queues[port]
        for level in range(queues.levels):
            count = ram.tables[queues.counts + level]
            if count and not has_cell(multicast.far_cells[port], ram.tables, level):
                yield f"{count} chunks at depth {level} await a credit from {_far_end(node, port)}"
    for port in range(node.relay.combiner.ports):
        states = ram.tables[landings.states + port * landings.cells :][: landings.cells]
        if count := (states == AWAITED).sum():
            yield f"{count} landing cells await a sum from {_far_end(node, port)}"
    for (port, depth), count in Counter(_blocked_collects(node, ram)).items():
        yield f"{count} COLLECTs at depth {depth} await a landing cell for {_far_end(node, port)}"
    if missing := node.host.end_delivery - node.host.next_delivery:
        yield f"its host waits for {missing} tokens"


def _missing_loads(node: Node) -> Iterator[str]:
    summer, planner = node.relay.summer, node.host.planner
    awaited = (summer.parent if summer.going_down else summer.children) & ~summer.closed
    for port in range(node.links.degree):
        if planner.sums < planner.sums_due and awaited >> port & 1:
            yield f"round {planner.sums} awaits the link loads from {_far_end(node, port)}"


def _blocked_collects(node: Node, ram: Ram) -> Iterator[tuple[int, Any]]:
    collector, landings = node.relay.combiner.collector, node.relay.combiner.landings
    retries = collector.retries
    places = ((retries.head + place) % retries.capacity for place in range(retries.count))
    jobs = [int(ram.tables[retries.items + place]) for place in places]
    for job in jobs + ([] if collector.seeking == NONE else [collector.seeking]):
        depth, level = job_field(collector, ram, job, wire.DEPTH), level_of(collector, ram, job)
        for port in range(collector.ports):
            wanted = operand_ports(collector, ram, job) >> port & 1
            if wanted and not has_cell(landings.at[port].pool, ram.tables, level):
                yield port, depth
