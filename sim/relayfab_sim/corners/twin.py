"""The model's relays with their hosts taken away, so that Python can drive every port."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from relayfab_model.relay import probe as taps
from relayfab_model.relay.fabric import Fabric
from relayfab_model.relay.host.memory import empty_memory
from relayfab_model.relay.link import put_flit
from relayfab_model.spec.parameters import RelayParameters
from relayfab_model.spec.wire import Channel
from relayfab_model.spec.wiring import FULL_PACE, Cable, End

LOADS = len(Channel)
"""Beside the channels: the host's stream of loads, at the port of lane 0."""
INPUT_TAPS = {
    Channel.DISPATCH: taps.DISPATCH_IN,
    Channel.COLLECT: taps.COLLECT_IN,
    Channel.PARTIAL: taps.PARTIAL_IN,
    LOADS: taps.LOADS_IN,
}


class Flit(NamedTuple):
    data: bytes
    last: int


class DrivenRelay:
    """Its inputs keep their values from cycle to cycle, but for what arrives on links."""

    def __init__(self, fabric: Fabric, index: int) -> None:
        node: Any = fabric.nodes[index]
        self._fabric, self._parameters = fabric, fabric.parameters
        self._links, self._relay, self._stalls = node.links, node.relay, node.host.stalls
        self._flits, self._tables = fabric.memories.flits[index], fabric.memories.tables[index]
        self._bytes, self._calendar = (
            memoryview(self._flits).cast("B"),
            fabric.memories.calendars[index],
        )
        host, multicast, combiner = node.host, node.relay.multicast, node.relay.combiner
        host.lanes = 0
        self.control, self.summer, self._pool = node.relay.control, node.relay.summer, combiner.pool
        halves = {
            Channel.DISPATCH: (multicast, host.dispatch_in),
            Channel.COLLECT: (combiner.collector, host.collect),
            Channel.PARTIAL: (combiner, host.reply),
        }
        self._into: dict[int, Any] = {kind: unit.into for kind, (unit, _) in halves.items()}
        self._into[LOADS] = self.summer.into
        self._out = [unit.out for unit, _ in halves.values()]
        self._inlets = {
            Channel.DISPATCH: multicast.inlets,
            Channel.COLLECT: combiner.collector.inlets,
        }
        # A flit that is on offer lies where the host's would.
        self._places: dict[tuple[int, int], int] = {
            (kind, port): int(sources.at[port].flit)
            for kind, (_, sources) in halves.items()
            for port in range(self._parameters.degree, self._parameters.ports)
        }
        self._places[LOADS, self._parameters.degree] = int(host.planner.vector)

    def _store(self, word: int, data: bytes) -> None:
        self._bytes[2 * word : 2 * word + len(data)] = data

    def offer(self, kind: int, port: int, flit: Flit) -> None:
        bus, place = self._into[kind], self._places[kind, port]
        self._store(place, flit.data)
        bus["valid"] |= 1 << port
        bus["last"] = bus["last"] & ~(1 << port) | flit.last << port
        bus["flit"][port] = place

    def withdraw(self, kind: int, port: int) -> None:
        self._into[kind]["valid"] &= ~(1 << port)

    def _slot(self, port: int) -> tuple[Any, int]:
        slot = self._fabric.cycle & int(self._links["slot_mask"])
        return self._calendar[slot], slot * self._parameters.degree + port

    def arrive(self, channel: int, port: int, flit: Flit) -> None:
        arriving, place = self._slot(port)
        put_flit(arriving, port, channel, flit.last)
        self._store(self._links["flits"] + place * self._fabric.flit_words, flit.data)

    def credit(self, port: int, cell: int) -> None:
        arriving, place = self._slot(port)
        arriving["credit"] |= 1 << port
        self._tables[self._links["credit_cells"] + place] = cell

    def accept(self, ready: int) -> None:
        """A mask: the ports for dispatch, for requests and for results, and then `loads_out`.

        The links' bits of the first are `link_ready`.
        """
        ports, links = self._parameters.ports, (1 << self._parameters.degree) - 1
        self._relay["link_ready"] = ready & links
        for bus in self._out:
            bus["ready"] = ready & (1 << ports) - 1
            ready >>= ports
        self._stalls["loads"] = 0 if ready & 1 else 2

    def cells(self, channel: Channel, port: int, *, occupied: bool) -> list[int]:
        inlets = self._inlets[channel]
        flags = self._tables[inlets["occupied"] + port * inlets["cells"] :][: inlets["cells"]]
        return list(np.flatnonzero(flags == occupied).tolist())

    def written_flits(self, port: int, cell: int) -> int:
        """Of a dispatch cell, since the reset. In the RTL the rest may hold anything."""
        buffer, words = self._relay.multicast.buffers[port], self._fabric.flit_words
        held = self._flits[buffer.flits + cell * buffer.stride * words :][: buffer.stride * words]
        return int(np.cumprod(held.reshape(-1, words).any(axis=1)).sum())

    @property
    def summing(self) -> int:
        """A mask of the reducers that are at work."""
        return int(self._pool["summing"])


class DrivenFabric:
    """With no `cables`, node 0 is a lone relay, whose links end at a node that ignores them."""

    def __init__(self, parameters: RelayParameters, nodes: int, cables: list[Cable] | None) -> None:
        self.parameters, self.alone = parameters, cables is None
        if cables is None:
            nodes, cables = 2, [Cable((End(0, p), End(1, p)), 1) for p in range(parameters.degree)]
        self._nodes, self.cables = nodes, [cable._replace(pace=FULL_PACE) for cable in cables]
        self._memory = empty_memory()
        self.reset()
        self.probe, self.longest_delay = self._fabric.make_probe(), self._fabric.longest_delay

    def reset(self) -> None:
        """Relays that `relay` gave before are then of no use."""
        self._fabric = Fabric(self._nodes, self.cables, self.parameters)
        if self.alone:
            self._fabric.nodes[1].relay.control.enable = 0

    def relay(self, node: int) -> DrivenRelay:
        return DrivenRelay(self._fabric, node)

    def step(self) -> None:
        self._fabric.step(self._memory, self.probe)

    def moved(self, node: int) -> Iterator[tuple[int, int, int]]:
        """(tap, port, channel) of each flit of the last cycle. A stream's channel is 0."""
        samples = self.probe.samples[node]
        channels = samples["channel"]
        moving = np.nonzero(samples["valid"] & samples["ready"] | channels)
        return zip(*(each.tolist() for each in (*moving, channels[moving])), strict=True)

    def flit(self, node: int, tap: int, port: int) -> Flit:
        last = self.probe.samples["last"][node, tap, port]
        return Flit(self.probe.data[node, tap, port].tobytes(), int(last))
