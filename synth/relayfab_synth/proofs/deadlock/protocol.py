"""Batches, dispatched and combined at the smallest buffers, as a Petri net.

A step is anything that can be put off: by a host, by a link, or by an arbiter. So the orders of
the steps include every timing. Each moves a token on for good, so no run goes on for ever.
"""

from dataclasses import dataclass
from enum import Enum
from itertools import product
from typing import NamedTuple

from relayfab_model.spec.parameters import RelayParameters, landing_headroom
from relayfab_model.spec.sizing import smallest_cells
from relayfab_synth.proofs.deadlock.net import Exploration, Net, Place
from relayfab_synth.proofs.deadlock.traffic import HOST, Stop, Target, Traffic, Tree


class Guard(Enum):
    """A rule against deadlock. Its value says what happens without it."""

    DISPATCH = "no dispatch cell is reserved for a depth"
    LANDING = "no landing cell is reserved for a depth"
    TAG = "no landing cell is reserved for a tag"
    SLOT = "a host lets one tag take all the job slots of a lane"
    FENCE = "a source reuses a tag as soon as it has its own results"


class _Token(NamedTuple):
    batch: int
    source: int
    place: int
    """Among those of its source and its batch."""

    def __str__(self) -> str:
        return f"token {self.source}.{self.place} of batch {self.batch}"


@dataclass(frozen=True)
class _Cell:
    """One way to get a cell from a pool, and to give it back."""

    kind: str
    takes: list[Place]
    gives: list[Place]
    back_takes: list[Place]
    back_gives: list[Place]


class _Protocol:
    def __init__(self, traffic: Traffic, without: Guard | None) -> None:
        self.net, self._traffic, self._without = Net(), traffic, without
        self._filled: set[Place] = set()
        self._in_place_of: dict[Place, list[Place]] = {}
        self._tags = min(2, len(traffic.batches))
        trees = [tree for batch in traffic.batches for tree in batch]
        limit = max(stop.depth for tree in trees for stop in tree.walk())
        self._sizes = RelayParameters(
            depth_limit=limit, cells=smallest_cells(limit, self._tags), lanes=1, sum_cells=1
        )
        sending: list[Place] = []
        collecting: list[Place] = []
        for source in sorted({tree.node for tree in trees}):
            own = [
                (_Token(index, source, place), tree)
                for index, batch in enumerate(traffic.batches)
                for place, tree in enumerate(each for each in batch if each.node == source)
            ]
            sending.append(("to send", source, 0))
            collecting += [("to collect", token) for token, _ in own if token.place == 0]
            for turn, (token, tree) in enumerate(own):
                self._send(token, tree, turn)
                self._collect(token)
                for stop in tree.walk():
                    self._dispatch(token, stop)
                    self._combine(token, stop)
        self._begin_and_end(sending, collecting)

    def _begin_and_end(self, sending: list[Place], collecting: list[Place]) -> None:
        traffic, step = self._traffic, self.net.step
        self.net.put("idle")
        if self._tags == 1:
            step("dispatch begins", ["idle"], ["dispatching", *sending])
            step("the barrier", ["dispatching", *self._freed(0)], ["combining", *collecting])
        for choice, waits in enumerate(traffic.waits if self._tags > 1 else ()):
            words = (f"batch {b} wait for the combine of batch {a}" for b, a in waits.items())
            step(
                f"the experts of {', and of '.join(words) or 'each token wait for it alone'}",
                ["idle"],
                ["combining", ("waits", choice), *sending, *collecting],
            )
        results = [each for batch in range(len(traffic.batches)) for each in self._results(batch)]
        step("every source has its results", ["combining", *results], ["done", *results])

    def _freed(self, batch: int) -> list[Place]:
        """Marked once the batch's dispatch is over."""
        return [("freed", batch) for tree in self._traffic.batches[batch] for _ in tree.walk()]

    def _results(self, batch: int, source: int | None = None) -> list[Place]:
        """Marked once that source, or every one, has its results."""
        trees = self._traffic.batches[batch] if batch >= 0 else ()
        return [("result", batch, tree.node) for tree in trees if source in (None, tree.node)]

    def _resource(self, place: Place, count: int = 1) -> Place:
        if place not in self._filled:
            self._filled.add(place)
            self.net.put(place, count)
        return place

    def _cells(self, half: Guard, token: _Token, stop: Stop, target: Target) -> list[_Cell]:
        """As `CellPool`: the level's own cell if it is free, else a shared one."""
        sizes, pool, landing = self._sizes, (half, stop.tree.node, target), half == Guard.LANDING
        cells = sizes.landing_cells if landing else sizes.dispatch_cells
        if half == self._without:
            shared = self._resource((pool, "shared"), cells)
            return [_Cell("shared", [shared], [], [], [shared])]
        tags = self._tags if landing and self._without != Guard.TAG else 1
        levels, level = (
            tags * (sizes.depth_limit + (target == HOST)),
            (stop.depth, token.batch % tags),
        )
        own, lent = self._resource((pool, level)), (pool, level, "lent")
        shared = self._resource((pool, "shared"), cells - levels)
        left = [shared] * (landing_headroom(cells, levels) >> stop.depth if landing else 0)
        ways = [_Cell("reserved", [own], [lent], [lent], [own])]
        if cells > levels:
            ways.append(_Cell("shared", [shared, lent, *left], [lent, *left], [], [shared]))
        return ways

    def _send(self, token: _Token, tree: Tree, turn: int) -> None:
        """A host sends its tokens in order, each stored whole, and under a tag that it has free."""
        node, freed = tree.node, ("freed", token.batch)
        cell = self._resource(("lane cell", node), self._sizes.dispatch_cells)
        stored = [(token, node, to, state) for to in tree.targets for state in ("queued", "whole")]
        tag_free = self._results(token.batch - self._tags, node)
        self.net.step(
            f"{token} enters node {node}",
            [("to send", node, turn), cell, *tag_free],
            [("to send", node, turn + 1), *stored, *tag_free],
        )
        sent = [(token, node, to, "sent") for to in tree.targets]
        if len(sent) > 1:
            self.net.step(f"node {node} frees the cell of {token}", sent, [cell, freed])
        else:  # freeing it late would only hold the host back, as the host itself can
            self._in_place_of[sent[0]] = [cell, freed]

    def _share(self, token: _Token) -> Place:
        """The COLLECTs that its source may have in flight under its tag."""
        most = self._sizes.landing_cells - (self._tags > 1 and self._without != Guard.SLOT)
        place = ("share", token.source, token.batch % self._tags)
        return self._resource(place, min(self._traffic.window, most))

    def _slot(self, node: int) -> Place:
        return self._resource(("slot", node), self._sizes.landing_cells)

    def _collect(self, token: _Token) -> None:
        """A batch's COLLECTs leave in order. One that has no slot blocks the stream."""
        node, step, entering = token.source, self.net.step, f"the COLLECT of {token}"
        fence = self._results(
            token.batch - self._tags, node if self._without == Guard.FENCE else None
        )
        takes = [("to collect", token), self._share(token), *fence]
        gives = [("to collect", token._replace(place=token.place + 1)), *fence]
        entered, slot = (token, node, "collect"), self._slot(node)
        own = sum(tree.node == node for batch in self._traffic.batches for tree in batch)
        if (
            min(own, self._tags * self._traffic.window) <= self._sizes.landing_cells
            or self._tags == 1
        ):
            step(f"{entering} enters node {node}", [*takes, slot], [*gives, entered])
            return
        stream, offered = self._resource(("stream", node)), (token, "offered")
        step(f"the host of {node} offers {entering}", [*takes, stream], [*gives, offered])
        step(f"{entering} enters node {node}", [offered, slot], [stream, entered])

    def _leave(
        self,
        node: int,
        port: Place,
        packet: Place,
        what: str,
        *,
        choose: tuple[list[Place], list[Place]],
        header: list[Place],
        end: tuple[list[Place], list[Place]],
    ) -> None:
        """A packet leaves by a port. Each pair is what a step takes, and what it gives.

        Cutting through, a port commits to its next packet while it still sends the present one.
        """
        step = self.net.step
        if not self._traffic.cut_through:
            step(f"node {node} sends {what}", [*choose[0], *end[0]], [*choose[1], *header, *end[1]])
            return
        wire, following = (self._resource((node, port, each)) for each in ("sending", "next"))
        chosen, sending = (packet, "chosen"), (packet, "sending")
        step(f"node {node} commits to {what}", [*choose[0], following], [chosen, *choose[1]])
        step(f"node {node} starts {what}", [chosen, wire], [sending, following, *header])
        step(f"node {node} ends {what}", [sending, *end[0]], [wire, *end[1]])

    def _copy(
        self, token: _Token, node: int, to: Target, onward: list[Target], cell: _Cell
    ) -> None:
        copy, what, held = (token, node, to), f"{token} to {to}", list(cell.gives)
        queued, whole = (
            [(token, to, far, state) for far in onward] for state in ("queued", "whole")
        )
        sent = self._in_place_of.get((*copy, "sent"), [(*copy, "sent")])
        if to != HOST:
            held.append((*copy, cell.kind))
            what += f", into a {cell.kind} cell"
        elif self._tags > 1:
            sent = [*sent, (token, node, "delivered")]
        self._leave(
            node,
            (Guard.DISPATCH, to),
            (*copy, cell.kind),
            what,
            choose=([(*copy, "queued"), *cell.takes], held),
            header=[*queued],
            end=([(*copy, "whole")], [*sent, *whole]),
        )

    def _dispatch(self, token: _Token, stop: Stop) -> None:
        node = stop.tree.node
        if stop.tree.local:
            self._copy(token, node, HOST, [], _Cell("none", [], [], [], []))
        for child in stop.tree.children:
            sent = [(token, child.node, to, "sent") for to in child.targets]
            for cell in self._cells(Guard.DISPATCH, token, stop, child.node):
                self._copy(token, node, child.node, child.targets, cell)
                self.net.step(
                    f"node {child.node} frees the cell of {token}, and its credit reaches {node}",
                    [*sent, (token, node, child.node, cell.kind), *cell.back_takes],
                    [("freed", token.batch), *cell.back_gives],
                )

    def _reply(self, token: _Token, node: int) -> None:
        """A request waits at the host, and blocks no other."""
        name, request = f"the host of {node} replies for {token}", (token, node, "request")
        landed = (token, node, HOST, "landed")
        if self._tags == 1:
            self.net.step(name, [request], [landed])
            return
        for choice, waits in enumerate(self._traffic.waits):
            awaited: list[Place] = [("waits", choice)]
            if token.batch in waits:
                awaited += [*self._freed(token.batch), *self._results(waits[token.batch])]
            self.net.step(name, [request, (token, node, "delivered"), *awaited], [landed, *awaited])

    def _combine(self, token: _Token, stop: Stop) -> None:
        tree, node, step = stop.tree, stop.tree.node, self.net.step
        asked = [(token, child.node, "collect") for child in tree.children]
        if tree.local:
            asked.append((token, node, "request"))
            self._reply(token, node)
        landed = [(token, node, to, "landed") for to in tree.targets]
        begun, summed = (token, node, "summing"), (token, node, "summed")
        sum_cell = self._resource(("sum cell", node), self._sizes.sum_cells)
        if len(landed) > 1:
            self._answer(token, stop, "sum", [begun], ([summed], [sum_cell]))
        pools = (self._cells(Guard.LANDING, token, stop, to) for to in tree.targets)
        for cells in product(*pools):
            kinds = ", ".join(cell.kind for cell in cells)
            held = (token, node, "holds", kinds)
            step(
                f"node {node} takes landing cells for {token}: {kinds}",
                [(token, node, "collect"), *(place for cell in cells for place in cell.takes)],
                [held, *asked, *(place for cell in cells for place in cell.gives)],
            )
            lent = [place for cell in cells for place in cell.back_takes]
            vacated = [place for cell in cells for place in cell.back_gives]
            takes, name = [*landed, held, sum_cell], f"node {node} sums {token}"
            if len(landed) == 1:
                self._answer(token, stop, kinds, [*landed, held], (lent, vacated))
            elif self._traffic.cut_through:
                step(f"{name}, up to its final operand", takes, [begun, (held, "final")])
                step(f"{name}, to the end", [(held, "final"), *lent], [summed, *vacated])
            else:
                step(name, [*takes, *lent], [begun, summed, *vacated])

    def _answer(
        self,
        token: _Token,
        stop: Stop,
        kind: str,
        ready: list[Place],
        end: tuple[list[Place], list[Place]],
    ) -> None:
        """The job's slot is free once its port has chosen it."""
        node = stop.tree.node
        arrives: list[Place] = [(token, stop.parent, node, "landed")]
        slot = []
        if stop.parent is None:
            arrives, slot = [("result", token.batch, node), self._share(token)], [self._slot(node)]
        self._leave(
            node,
            (Guard.LANDING, stop.parent),
            (token, node, "answer", kind),
            f"the sum of {token}",
            choose=(ready, slot),
            header=[],
            end=(end[0], [*end[1], *arrives]),
        )


def explore(traffic: Traffic, *, without: Guard | None = None) -> Exploration:
    """Without a guard the cells and the slots are as many, but nothing keeps them apart."""
    return _Protocol(traffic, without).net.explore("done")
