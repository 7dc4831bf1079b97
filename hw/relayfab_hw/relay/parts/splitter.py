"""Serves one port a cycle: cuts out of a stored header the one that leaves by that port."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import named, one_hot_mux, read, round_robin, stage, table
from relayfab_hw.relay.parts.buffer import place_count
from relayfab_hw.relay.parts.checker import fetched_layout, subtrees_layout, verdict_layout
from relayfab_hw.relay.parts.header import fixed_fields, get
from relayfab_hw.unit import Unit
from relayfab_model.spec import wire


class Splitter(Unit):
    """It stores each header that is `fetched`, and then the `subtrees` that the checker finds.

    A port that is `waiting` has a packet, and room for its header. A cycle later it can be chosen.
    It is then `dequeuing`, when its `front` and `far_cell` are taken; selecting; `shifting`, when
    `packet` and `length` are its body's; and `loading`, when `outgoing` is its header. Each of
    these is a mask of one port, and lasts a cycle.
    """

    def __init__(self, shape: wire.HeaderShape, packet: data.StructLayout, *, ports: int) -> None:
        self._shape, self._packets = shape, place_count(packet, ports)
        super().__init__(
            {
                "valid": In(1),
                "fetched": In(fetched_layout(shape, packet)),
                "verdict": In(verdict_layout(packet, ports)),
                "subtrees": In(subtrees_layout(shape)),
                "waiting": In(ports),
                "dequeuing": Out(ports),
                "front": In(packet.size).array(ports),
                "far_cell": In(packet["cell"].width).array(ports),
                "shifting": Out(ports),
                "packet": Out(packet),
                "length": Out(wire.LENGTH.bits),
                "loading": Out(ports),
                "outgoing": Out(shape.bits),
            }
        )

    def _subtree(self, m: Module, packet: Value, selecting: Value, header: Value) -> Value:
        """Of the `packet` that is dequeuing: its port's `skipped` and `entries`, a cycle later."""
        subtrees = table(
            m,
            "subtrees",
            depth=self._packets,
            write=self.verdict.valid,
            address=self.verdict.packet.as_value(),
            value=self.subtrees.as_value(),
        )
        found = data.View(
            self.subtrees.shape(), read(m, subtrees, packet, when=self.dequeuing.any())
        )
        degree = self._shape.degree
        return one_hot_mux(selecting[:degree], [found[n].as_value() for n in range(degree)])

    def build(self, m: Module) -> None:
        shape, size, ports = self._shape, self._shape.entry_bits, len(self.waiting)
        wanting, serving, selecting = Signal(ports), Signal(ports), Signal(ports)
        chosen = round_robin(m, "chosen", wanting, wanting.any())
        m.d.sync += [
            wanting.eq(self.waiting & ~serving & ~chosen),
            serving.eq((serving | chosen) & ~self.loading),
            self.dequeuing.eq(chosen),
            selecting.eq(self.dequeuing),
            self.shifting.eq(selecting),
            self.loading.eq(self.shifting),
        ]

        headers = table(
            m,
            "headers",
            depth=self._packets,
            write=self.valid,
            address=self.fetched.packet.as_value(),
            value=self.fetched.header,
        )
        packet = named(m, "dequeued", one_hot_mux(self.dequeuing, self.front))
        header = read(m, headers, packet, when=self.dequeuing.any())
        copy = stage(
            m, "selecting", packet=packet, far_cell=one_hot_mux(self.dequeuing, self.far_cell)
        )

        subtree = Signal(self.subtrees.shape().elem_shape, name="subtree")
        m.d.comb += subtree.eq(self._subtree(m, packet, selecting, header))
        copy = stage(
            m,
            "shifting",
            copy,
            "packet far_cell",
            header=header,
            skipped=subtree.skipped,
            entries=subtree.entries,
            to_link=selecting[: shape.degree].any(),
        )

        header, entries = copy["header"], copy["entries"]
        tree: Value = header[wire.FIXED_BITS + size :]
        for digit, bit in enumerate(copy["skipped"]):
            tree = named(m, f"shifted_{digit}", Mux(bit, tree[size << digit :], tree))
        depth = get(header, wire.DEPTH) + copy["to_link"]
        outgoing = Cat(
            fixed_fields(header, entries=entries, cell=copy["far_cell"], depth=depth),
            (Mux(n < entries, tree.word_select(n, size), 0) for n in range(shape.tree_nodes - 1)),
        )
        m.d.comb += [
            self.packet.eq(copy["packet"]),
            self.length.eq(get(header, wire.LENGTH)),
            self.outgoing.eq(stage(m, "loading", header=outgoing)["header"]),
        ]
