"""Functional coverage of a relay's protocol, from its ports and the rules of the wire format."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from relayfab_model.spec import wire
from relayfab_model.spec.parameters import CONTROL_CYCLES, RelayParameters
from relayfab_model.spec.rounds import MAX_LOAD
from relayfab_sim.corners.packets import fields_of
from relayfab_sim.verification.sum_bins import Operands, sum_bins
from relayfab_sim.verification.waves import Bins, Burst, Waves, long_stalls, tally

KINDS = ("DISPATCH", "COLLECT", "PARTIAL")
_STREAMS = {"in": ("dispatch_in", "collect", "reply"), "out": wire.HOST_OUTPUTS}
_HIGH_BITS = ("epoch", "pairs", "source", "token", "copy", "chunk")


@dataclass
class Seen:
    """A packet at a port. A request counts as a COLLECT, and a reply or a result as a PARTIAL."""

    way: str
    kind: str
    port: int
    side: str
    burst: Burst
    fields: dict[str, int]
    tree: list[int]
    body: list[int] | None
    """None if it ends inside its header."""
    defect: str | None = None

    @property
    def name(self) -> tuple[int, ...]:
        return tuple(self.fields[field] for field in ("source", "token", "copy", "chunk"))


class _RelayBins:
    def __init__(self, waves: Waves, relay: RelayParameters) -> None:
        self._waves, self._relay = waves, relay
        self._epoch, self._enable = waves["epoch"].tolist(), waves["port_enable"].tolist()
        self._links, self._sides = range(relay.degree), ("link", "lane")
        self._seen = sorted(self._packets(), key=lambda packet: packet.burst.end)
        self._sums: list[Operands] = []
        self._follow()
        self._sound = [each for each in self._seen if each.way == "in" and not each.defect]

    def _packets(self) -> Iterator[Seen]:
        waves, degree = self._waves, self._relay.degree
        for (way, link), (at, kind) in product([("in", "rx"), ("out", "tx")], enumerate(KINDS)):
            for port in self._links:
                moving = waves[f"{link}_{port}_channel"] == wire.Channel[kind]
                moving &= (way == "out") | (waves["port_enable"] >> port & 1 != 0)
                for burst in waves.packets(f"{link}_{port}", moving):
                    yield self._parsed(way, kind, port, burst)
            for lane in range(self._relay.lanes):
                for burst in waves.packets(f"{_STREAMS[way][at]}_{lane}"):
                    yield self._parsed(way, kind, degree + lane, burst)

    def _parsed(self, way: str, kind: str, port: int, burst: Burst) -> Seen:
        relay, side = self._relay, self._sides[port >= self._relay.degree]
        whole = sum(flit << at * relay.flit_bits for at, flit in enumerate(burst.flits))
        fields, bits = fields_of(whole), relay.header.entry_bits
        entries = 0 if kind == "PARTIAL" else min(fields["entries"], relay.tree_nodes)
        tree = [whole >> wire.FIXED_BITS + at * bits & (1 << bits) - 1 for at in range(entries)]
        header = wire.flits_for(wire.FIXED_BITS + entries * bits, relay.flit_bits)
        is_loads = (kind, side, fields["format"]) == ("COLLECT", "link", wire.FORMAT_LOADS)
        if is_loads and relay.load_counts:
            kind, header = "LOADS", 1
        body = burst.flits[header:] if len(burst.flits) >= header else None
        return Seen(way, kind, port, side, burst, fields, tree, body)

    def _children(self, entry: int) -> int:
        return entry & (1 << self._relay.degree) - 1

    def _rules(self, packet: Seen, held: Mapping[int, Seen]) -> dict[str, bool]:
        """Whether it breaks each rule for its kind and side. `held` is the cells in use."""
        relay, fields, body, cycle = self._relay, packet.fields, packet.body, packet.burst.start
        rules = {"stale epoch": fields["epoch"] != self._epoch[cycle]}
        if packet.kind == "LOADS":
            tree = int(self._load_tree[cycle])
            return rules | {
                "no body": not body,
                "has a tree": fields["entries"] > 0,
                "link not in the tree": not tree >> packet.port & 1,
                "previous vector not summed": bool(held),
                "too long": len(body or ()) > relay.load_flits,
            }
        if relay.header.flits > 1 and (packet.kind != "PARTIAL" or relay.header.bare.flits > 1):
            rules["ends in its header"] = body is None
        length, cell = fields["length"], fields["cell"]
        if packet.kind != "COLLECT":
            rules["short body"] = len(body or ()) < length
        rules["long body"] = len(body or ()) > length * (packet.kind != "COLLECT")
        if packet.kind == "PARTIAL":
            return rules | {
                "has a tree": fields["entries"] > 0,
                "cell not asked for": cell not in held,
                "length not asked for": cell in held and held[cell].fields["length"] != length,
            }
        cells, most = relay.landing_cells, relay.chunk_flits
        if packet.kind == "DISPATCH":
            cells, most = relay.dispatch_cells, relay.dispatch_cell_flits
        else:
            rules["wrong format"] = fields["format"] != wire.sum_format(relay.partial_bits)
        children = [self._children(entry) for entry in packet.tree]
        unvisited = np.cumsum([1, *(each.bit_count() - 1 for each in children)])
        rules |= {
            "tree too large": fields["entries"] > relay.tree_nodes,
            "empty entry": 0 in packet.tree,
            "tree ends early": 0 in unvisited[:-1],
            "tree does not end": unvisited[-1] > 0,
            "port not enabled": any(each & ~self._enable[cycle] for each in children[:1]),
            "wrong depth": (fields["depth"] == 0) == (packet.side == "link"),
            "length 0": length == 0,
            "length over a cell": length > most,
        }
        if packet.side == "link":
            rules["too deep"] = fields["depth"] > relay.depth_limit
            rules["child too deep"] = fields["depth"] == relay.depth_limit and any(children)
            rules |= {"no such cell": cell >= cells, "cell in use": cell in held}
        return rules

    def _sum_left(self, earlier: Burst, later: Burst) -> bool:
        """Between these two, or a little after, since a vector is summed before its sum leaves."""
        first, last = earlier.start, later.start + CONTROL_CYCLES
        sent = (it.burst for it in self._seen if (it.way, it.kind) == ("out", "LOADS"))
        return bool(self._load_offers[first:last].any()) or any(
            first < it.start < last for it in sent
        )

    def _follow(self) -> None:
        """Finds each packet's first defect, and each sum's operands."""
        waves, relay = self._waves, self._relay
        if relay.load_counts:
            self._load_tree = waves["load_parent"] | waves["load_children"]
            self._load_offers = waves["loads_out_valid"]
        credits = [
            np.where(
                waves[f"tx_{port}_credit_valid"], waves[f"tx_{port}_credit_cell"].astype(int), -1
            )
            for port in self._links
        ]
        self._drops: dict[tuple[str, str, str], None] = {}
        cells: dict[tuple[int, str, int], dict[int, Seen]] = defaultdict(dict)
        answers: dict[tuple[int, ...], dict[int, list[int]]] = defaultdict(dict)
        for packet in self._seen:
            scene, cell, port = waves.resets[packet.burst.end], packet.fields["cell"], packet.port
            if packet.way == "out" and packet.kind == "COLLECT":
                cells[scene, "PARTIAL", port][cell] = packet
            elif packet.way == "out" and packet.kind == "PARTIAL":
                cells[scene, "COLLECT", port].pop(cell, None)
                operands = answers.pop(packet.name, {})
                order = sorted(operands, key=lambda at: (at < relay.degree, at))
                self._sums += [[operands[at] for at in order]] * bool(order)
            elif packet.way == "in":
                held = cells[scene, packet.kind, port]
                if packet.kind == "LOADS" and held and self._sum_left(held[0].burst, packet.burst):
                    held.clear()
                was_sent = (packet.kind, packet.side) == ("DISPATCH", "link") and cell in held
                if was_sent and cell in credits[port][held[cell].burst.start : packet.burst.start]:
                    del held[cell]
                rules = self._rules(packet, held)
                self._drops |= {(packet.kind, packet.side, rule): None for rule in rules}
                packet.defect = next((rule for rule, broken in rules.items() if broken), None)
                if not packet.defect and packet.kind == "PARTIAL":
                    answers[held.pop(cell).name][port] = packet.body or []
                elif not packet.defect and packet.side == "link":
                    held[0 if packet.kind == "LOADS" else cell] = packet

    def _of_packets(self) -> Bins:
        relay, sides = self._relay, self._sides
        trees = [each for each in self._sound if each.kind in KINDS[:2]]
        places = [*product(KINDS, ("in", "out"), range(relay.ports))]
        places += product(["LOADS"] * bool(relay.load_counts), ("in", "out"), self._links)
        most = {"DISPATCH": relay.dispatch_cell_flits, "COLLECT": relay.chunk_flits}
        fan_outs = range(min(relay.degree, relay.tree_nodes - 1) + 1)

        def by_kind(values: Any, value_of: Any) -> dict[str, int]:
            return tally(product(KINDS[:2], values), ((it.kind, value_of(it)) for it in trees))

        return {
            "packets": tally(
                ((kind, way, f"port {port}") for kind, way, port in places),
                ((it.kind, it.way, f"port {it.port}") for it in self._seen if not it.defect),
            ),
            "drops": tally(
                sorted(self._drops), ((it.kind, it.side, it.defect) for it in self._seen)
            ),
            "depth": by_kind(range(relay.depth_limit + 1), lambda it: it.fields["depth"]),
            "fan-out": by_kind(fan_outs, lambda it: self._children(it.tree[0]).bit_count()),
            "tree entries": by_kind((1, relay.tree_nodes), lambda it: len(it.tree)),
            "batch tag": by_kind((0, 1), lambda it: it.fields["token"] >> wire.TOKEN.bits - 1),
            "length": tally(
                ((kind, length) for kind in most for length in (1, most[kind])),
                ((it.kind, it.fields["length"]) for it in trees),
            ),
            "top bit set": tally(
                product(KINDS, sides, _HIGH_BITS),
                (
                    (it.kind, it.side, field)
                    for it, field in product(self._sound, _HIGH_BITS)
                    if it.fields[field] >> wire.HEADER_FIELDS[field].bits - 1
                ),
            ),
            "operands": tally(range(1, len(fan_outs) + 1), map(len, self._sums)),
            **sum_bins(self._sums, relay.flit_bits, relay.partial_bits),
        }

    def _of_links(self) -> Iterator[tuple[str, Any]]:
        waves, relay = self._waves, self._relay
        for port in self._links:
            enabled, ready, reset = (
                waves[name] >> port & 1 != 0
                for name in ("port_enable", "link_ready", "credit_reset")
            )
            sent, arriving = waves[f"tx_{port}_channel"], waves[f"rx_{port}_channel"] != 0
            credit, cell = waves[f"rx_{port}_credit_valid"] != 0, waves[f"rx_{port}_credit_cell"]
            mid_packet = (sent != 0) & (waves[f"tx_{port}_last"] == 0)
            named = [
                it.fields["cell"]
                for it in self._seen
                if (it.way, it.kind, it.port) == ("out", "DISPATCH", port)
            ]
            events = {
                "a flit while disabled": arriving & ~enabled,
                "not ready in mid-packet": mid_packet & ~ready,
                "credit_reset": reset,
                "a credit for no cell": credit & (cell >= relay.dispatch_cells),
                "a hello": ~arriving & (waves[f"rx_{port}_last"] != 0),
                "channels interleave": mid_packet[:-1] & (sent[1:] != 0) & (sent[1:] != sent[:-1]),
                "the far end's last cell is used": np.equal(named, relay.dispatch_cells - 1),
            }
            yield from ((f"{name}, port {port}", hits) for name, hits in events.items())

    def _of_loads(self) -> dict[str, int]:
        waves, bits = self._waves, self._relay.flit_bits
        parent, seen = waves["load_parent"], []
        for vector in waves.packets("loads_out"):
            counts = {flit >> at & MAX_LOAD for flit in vector.flits for at in range(0, bits, 16)}
            seen.append("below the root" if parent[vector.end] else "at the root")
            seen += ["a count stops"] * (MAX_LOAD in counts)
            seen += ["a full vector"] * (len(vector.flits) == self._relay.load_flits)
        return tally(("at the root", "below the root", "a count stops", "a full vector"), seen)

    def bins(self) -> Bins:
        lanes = range(self._relay.lanes)
        stalls = {
            stream: sum(long_stalls(self._waves, f"{stream}_{lane}") for lane in lanes)
            for stream in (*wire.HOST_OUTPUTS, "dispatch_in", "collect")
        }
        links = {name: int(hits.sum()) for name, hits in self._of_links()}
        loads = {"load sums": self._of_loads()} if self._relay.load_counts else {}
        return {**self._of_packets(), "links": links, "long stalls": stalls, **loads}


def relay_bins(waves: Waves, parameters: Mapping[str, Any]) -> Bins:
    return _RelayBins(waves, RelayParameters(**parameters)).bins()
