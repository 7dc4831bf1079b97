"""Checks one header a cycle, and finds the ports that its packet goes to."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import (
    delayed,
    index_bits,
    lowest,
    lowest_alone,
    named,
    select,
    stage,
    total,
)
from relayfab_hw.relay.parts.header import get
from relayfab_hw.unit import Unit
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import lane_of


def fetched_layout(shape: wire.HeaderShape, packet: data.StructLayout) -> data.StructLayout:
    """`sound`: the packet was framed as its header said."""
    return data.StructLayout({"packet": packet, "sound": 1, "header": shape.bits})


def verdict_layout(packet: data.StructLayout, ports: int) -> data.StructLayout:
    """There are no `targets` if it is `stale` or `malformed`, or if there is no packet."""
    fields = {"depth": wire.DEPTH.bits, "length": wire.LENGTH.bits, "batch": 1}
    return data.StructLayout(
        {"valid": 1, "stale": 1, "malformed": 1, "targets": ports, "packet": packet, **fields}
    )


def subtrees_layout(shape: wire.HeaderShape) -> data.ArrayLayout:
    """For each link: the entries between the root and its child, and those of its subtree."""
    bits = index_bits(shape.tree_nodes)
    return data.ArrayLayout(data.StructLayout({"skipped": bits, "entries": bits}), shape.degree)


def _add_runs(m: Module, sums: list[Value], spans: list[int], bits: int) -> list[Value]:
    """Some levels of a running sum. Each doubles the runs that have been summed."""
    sums = list(sums)
    for span in spans:
        for index in range(len(sums)):
            if index & span:
                before = sums[index // span * span - 1]
                sums[index] = named(m, f"sum_{span}_{index}", (sums[index] + before)[:bits])
    return sums


class Checker(Unit):
    """A packet is `counting`, then summing, comparing, locating and judging, and has its `verdict`
    and its `subtrees` five cycles later. `epoch` and `enable` count as it is judged.
    """

    def __init__(
        self,
        shape: wire.HeaderShape,
        packet: data.StructLayout,
        *,
        lanes: int,
        depth_limit: int,
        cell_flits: int,
        only_format: int | None = None,
    ) -> None:
        self._shape, self._lanes, self._depth_limit = shape, lanes, depth_limit
        self._cell_flits, self._only_format = cell_flits, only_format
        super().__init__(
            {
                "valid": In(1),
                "counting": In(fetched_layout(shape, packet)),
                "epoch": In(wire.EPOCH.bits),
                "enable": In(shape.degree),
                "verdict": Out(verdict_layout(packet, shape.degree + lanes)),
                "subtrees": Out(subtrees_layout(shape)),
            }
        )

    def _entry(self, index: int) -> Value:
        return self.counting.header[wire.FIXED_BITS :].word_select(index, self._shape.entry_bits)

    def _in_range(self) -> Value:
        header, degree = self.counting.header, self._shape.degree
        depth, length, limit = get(header, wire.DEPTH), get(header, wire.LENGTH), self._depth_limit
        in_range = (
            self.counting.sound
            & ((depth == 0) == (self.counting.packet.buffer >= degree))
            & Mux(self._entry(0)[:degree].any(), depth < limit, depth <= limit)
            & length.any()
            & (length <= self._cell_flits)
        )
        if self._only_format is not None:
            in_range &= get(header, wire.FORMAT) == self._only_format
        return in_range

    def _targets(self) -> Value:
        degree, root = self._shape.degree, self._entry(0)
        lanes = [lane_of(port, degree, self._lanes) for port in range(degree + self._lanes)]
        lane = select(self.counting.packet.buffer, [Const(1 << n, self._lanes) for n in lanes])
        return Cat(root[:degree], Mux(root[degree], lane, 0))

    def _walk(self, m: Module) -> Value:
        """Drives `subtrees`. Returns, for the packet being judged, that its tree is whole.

        The children named by an entry and those before it, less the entry's index, are the
        subtrees yet to be visited. A child's subtree ends where only its later siblings are left.
        """
        degree, nodes = self._shape.degree, range(self._shape.tree_nodes)
        entries = [named(m, f"entry_{n}", self._entry(n)) for n in nodes]
        bits = (len(nodes) * degree + degree).bit_length()
        spans = [1 << level for level in range(index_bits(len(nodes)))]
        early, late = len(spans) // 3, len(spans) - (len(spans) + 1) // 3

        fanouts: list[Value] = [named(m, f"fanout_{n}", total(entries[n][:degree])) for n in nodes]
        runs = _add_runs(m, fanouts, spans[:early], bits)
        summing = stage(
            m,
            "summing",
            **{f"run_{n}": runs[n] for n in nodes},
            empty=Cat(entry == 0 for entry in entries),
            entries=get(self.counting.header, wire.ENTRIES),
            children=entries[0][:degree],
        )

        sums = _add_runs(m, [summing[f"run_{n}"] for n in nodes], spans[early:late], bits)
        comparing = stage(
            m,
            "comparing",
            summing,
            "empty entries children",
            **{f"run_{n}": sums[n] for n in nodes},
        )

        sums = _add_runs(m, [comparing[f"run_{n}"] for n in nodes], spans[late:], bits)
        left = {
            f"left_{count}": Cat(sums[n] == n + count for n in nodes) for count in range(degree)
        }
        final = Cat(comparing["entries"] == n + 1 for n in nodes)
        locating = stage(m, "locating", comparing, "empty children", final=final, **left)

        stop = lowest_alone(m, "stop", locating["left_0"] | locating["empty"])
        judging = stage(
            m,
            "judging",
            whole=(stop & locating["final"] & ~locating["empty"]).any(),
            **{f"mark_{n}": lowest(m, f"mark_{n}", locating[f"left_{n}"]) for n in range(degree)},
            **{f"later_{n}": total(locating["children"][n + 1 :]) for n in range(degree)},
        )

        marks = [*(judging[f"mark_{n}"] for n in range(degree)), Const(0, 1)]
        for port in range(degree):
            later, siblings = judging[f"later_{port}"], degree - port
            bounds = stage(
                m,
                f"subtree_{port}",
                before=select(later, marks[1:][:siblings]),
                last=select(later, marks[:siblings]),
            )
            m.d.comb += [
                self.subtrees[port].skipped.eq(bounds["before"]),
                self.subtrees[port].entries.eq(bounds["last"] - bounds["before"]),
            ]
        return judging["whole"]

    def build(self, m: Module) -> None:
        header, verdict, whole = self.counting.header, self.verdict, self._walk(m)
        facts = Signal.like(verdict, name="facts")
        m.d.comb += [
            facts.malformed.eq(~self._in_range()),
            facts.targets.eq(self._targets()),
            facts.packet.eq(self.counting.packet),
            facts.depth.eq(get(header, wire.DEPTH)),
            facts.length.eq(get(header, wire.LENGTH)),
            facts.batch.eq(get(header, wire.BATCH)),
        ]
        valid = delayed(m, "valid", self.valid, 4)
        epoch = delayed(m, "own_epoch", get(header, wire.EPOCH), 4, reset=False)
        judging = data.View(facts.shape(), delayed(m, "facts", facts.as_value(), 4, reset=False))

        current = named(m, "current", valid & (epoch == self.epoch))
        enabled = (judging.targets[: len(self.enable)] & ~self.enable) == 0
        fit = named(m, "fit", whole & ~judging.malformed & enabled)
        m.d.sync += [
            verdict.eq(judging),
            verdict.valid.eq(valid),
            verdict.stale.eq(valid & ~current),
            verdict.malformed.eq(current & ~fit),
            verdict.targets.eq(Mux(current & fit, judging.targets, 0)),
        ]
