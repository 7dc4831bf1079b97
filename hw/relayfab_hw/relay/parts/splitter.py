"""Checks a header that carries a tree, and cuts out the header for each child."""

from amaranth import Cat, Const, Module, Mux, Value
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import delayed, index_bits, lowest, lowest_alone, named, select, total
from relayfab_hw.relay.parts.header import fixed_fields, get
from relayfab_hw.unit import Unit
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import SPLITTER_STAGES, lane_of


def _add_runs(m: Module, sums: list[Value], spans: list[int], bits: int) -> list[Value]:
    """Some levels of a running sum. Each doubles the runs that have been summed."""
    sums = list(sums)
    for span in spans:
        for index in range(len(sums)):
            if index & span:
                before = sums[index // span * span - 1]
                sums[index] = named(m, f"sum_{span}_{index}", (sums[index] + before)[:bits])
    return sums


class Splitter(Unit):
    """For a header that came in by `entered`, and a packet that leaves by `leaves`.

    Combinational; or if `pipelined`, its outputs follow its inputs by `SPLITTER_STAGES` cycles,
    and `epoch` and `enable` by one. `outgoing` means something only if the header is neither
    `stale` nor `malformed`.
    """

    def __init__(
        self,
        shape: wire.HeaderShape,
        *,
        lanes: int,
        depth_limit: int,
        cell_flits: int,
        only_format: int | None = None,
        pipelined: int = 0,
    ) -> None:
        self._shape, self._lanes, self._depth_limit = shape, lanes, depth_limit
        self._cell_flits, self._only_format = cell_flits, only_format
        self.clocked, self._stage = bool(pipelined), pipelined
        ports = shape.degree + lanes
        super().__init__(
            {
                "header": In(shape.bits),
                "entered": In(index_bits(ports)),
                "sound": In(1),
                "epoch": In(wire.EPOCH.bits),
                "enable": In(shape.degree),
                "stale": Out(1),
                "malformed": Out(1),
                "targets": Out(ports),
                "leaves": In(index_bits(ports)),
                "far_cell": In(wire.CELL.bits),
                "outgoing": Out(shape.bits),
            }
        )

    def _after(self, m: Module, name: str, value: Value, stages: int = 1) -> Value:
        return delayed(m, name, named(m, name, value), stages * self._stage, reset=False)

    def _entries(self, m: Module) -> list[Value]:
        tree, size = self.header[wire.FIXED_BITS :], self._shape.entry_bits
        return [
            named(m, f"entry_{n}", tree.word_select(n, size)) for n in range(self._shape.tree_nodes)
        ]

    def _children_named(self, m: Module, entries: list[Value]) -> list[Value]:
        """Two stages: by each entry and those before it. Less the entry's index, they are the
        subtrees that have yet to be visited.
        """
        degree = self._shape.degree
        bits = (len(entries) * degree + degree).bit_length()
        spans = [1 << level for level in range(index_bits(len(entries)))]
        sums: list[Value] = [
            named(m, f"fanout_{n}", total(entry[:degree])) for n, entry in enumerate(entries)
        ]
        for half, levels in enumerate((spans[: len(spans) // 2], spans[len(spans) // 2 :])):
            sums = _add_runs(m, sums, levels, bits)
            sums = [self._after(m, f"named_{half}_{n}", each) for n, each in enumerate(sums)]
        return sums

    def _is_whole(self, m: Module, entries: list[Value], children_named: list[Value]) -> Value:
        """The tree closes at its last entry, and neither closes nor has an empty entry before."""
        closes = self._after(m, "closes", Cat(seen == n for n, seen in enumerate(children_named)))
        empty = self._after(m, "empty", Cat(entry == 0 for entry in entries), 3)
        stop = lowest_alone(m, "stop", closes | empty)
        count = self._after(m, "count", get(self.header, wire.ENTRIES), 3)
        final = Cat(count == n + 1 for n in range(len(entries)))
        return self._after(m, "whole", (stop & final & ~empty).any())

    def _judge(self, m: Module, root: Value, whole: Value) -> None:
        degree, header = self._shape.degree, self.header
        children, local = root[:degree], root[degree]
        depth, length = get(header, wire.DEPTH), get(header, wire.LENGTH)
        in_range = (
            self.sound
            & ((depth == 0) == (self.entered >= degree))
            & Mux(children.any(), depth < self._depth_limit, depth <= self._depth_limit)
            & length.any()
            & (length <= self._cell_flits)
        )
        if self._only_format is not None:
            in_range &= get(header, wire.FORMAT) == self._only_format
        lanes = [lane_of(port, degree, self._lanes) for port in range(len(self.targets))]
        lane = select(self.entered, [Const(1 << lane, self._lanes) for lane in lanes])
        before_last = SPLITTER_STAGES - 1
        targets = self._after(m, "aimed", Cat(children, Mux(local, lane, 0)), before_last)
        epoch = self._after(m, "own_epoch", get(header, wire.EPOCH), before_last)
        fit = self._after(m, "in_range", in_range, before_last) & whole
        stale = named(m, "is_stale", epoch != self.epoch)
        malformed = ~stale & ~(fit & ((targets[:degree] & ~self.enable) == 0))
        verdict = self._after(m, "verdict", Cat(stale, malformed, targets))
        m.d.comb += Cat(self.stale, self.malformed, self.targets).eq(verdict)

    def _cut_out(self, m: Module, children: Value, children_named: list[Value]) -> None:
        """A child's subtree ends where only its later siblings are left to visit."""
        shape, size = self._shape, self._shape.entry_bits
        siblings = self._after(m, "siblings", children >> self.leaves >> 1)
        later = self._after(m, "later_siblings", total(siblings))
        left = [
            named(m, f"besides_later_{n}", seen - later) for n, seen in enumerate(children_named)
        ]
        starts = self._after(m, "starts", Cat(each == n + 1 for n, each in enumerate(left)))
        ends = self._after(m, "ends", Cat(each == n for n, each in enumerate(left)))
        before = self._after(m, "before_subtree", lowest(m, "start", starts))
        last = self._after(m, "subtree_end", lowest(m, "end", ends))

        before_last = SPLITTER_STAGES - 1
        header = self._after(m, "waiting_header", self.header, before_last)
        to_link = self._after(m, "to_link", self.leaves < shape.degree, before_last)
        cell = self._after(m, "cell", self.far_cell, before_last)
        kept = named(m, "subtree_entries", Mux(to_link, (last - before)[: len(last)], 0))
        subtree: Value = header[wire.FIXED_BITS + size :]
        for digit, bit in enumerate(before):
            subtree = named(m, f"shifted_{digit}", Mux(bit, subtree[size << digit :], subtree))
        depth = get(header, wire.DEPTH) + to_link
        outgoing = Cat(
            fixed_fields(header, entries=kept, cell=cell, depth=depth),
            (Mux(n < kept, subtree.word_select(n, size), 0) for n in range(shape.tree_nodes - 1)),
        )
        m.d.comb += self.outgoing.eq(self._after(m, "cut_out", outgoing))

    def build(self, m: Module) -> None:
        entries = self._entries(m)
        children_named = self._children_named(m, entries)
        self._judge(m, entries[0], self._is_whole(m, entries, children_named))
        self._cut_out(m, entries[0][: self._shape.degree], children_named)
