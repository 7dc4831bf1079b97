"""Keeps a tree's links as they are joined, and lists them as a header has them."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import lowest, named, read, table
from relayfab_hw.routing.parts.sizes import Sizes
from relayfab_hw.routing.parts.steps import without_lowest
from relayfab_hw.unit import Unit


class Preorder(Unit):
    """From `start` it takes three cycles a link, and shows each as it is `crossed`.

    `size` counts every node, even those that `entries` has no room for.
    """

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        most = sizes.most
        entries = data.ArrayLayout(most.degree + 1, min(most.tree_nodes, most.nodes))
        super().__init__(
            {
                "settings": In(sizes.settings),
                "restart": In(1),
                "joined": In(sizes.branch),
                "delivers": In(most.nodes),
                "start": In(1),
                "busy": Out(1),
                "crossed": Out(sizes.branch),
                "size": Out(most.nodes.bit_length()),
                "entries": Out(entries),
            }
        )

    def build(self, m: Module) -> None:
        sizes, most, crossed = self._sizes, self._sizes.most, self.crossed
        joined = Signal(sizes.branch)
        node = Signal(sizes.node)
        is_new = Signal()
        m.d.sync += joined.eq(self.joined)

        # A node's mask of ports gains a bit as a child is joined, and loses it as that is listed.
        descend = Signal()
        has_ports = Signal(most.nodes)
        row = named(m, "row", Mux(joined.valid, joined.tail, node))
        changed = Signal(most.degree)
        masks = table(
            m, "masks", depth=most.nodes, write=joined.valid | descend, address=row, value=changed
        )
        ports = named(m, "ports", Mux(has_ports.bit_select(row, 1), read(m, masks, row), 0))
        port = lowest(m, "port", ports)
        m.d.comb += changed.eq(Mux(joined.valid, ports | 1 << joined.port, without_lowest(ports)))
        with m.If(joined.valid):
            m.d.sync += has_ports.eq(has_ports | 1 << row)
        with m.If(self.restart):
            m.d.sync += has_ports.eq(0)

        children = table(
            m,
            "children",
            depth=most.nodes << sizes.port,
            write=joined.valid,
            address=Cat(joined.port, joined.tail),
            value=Cat(joined.head, joined.approaching),
        )
        parents = table(
            m,
            "parents",
            depth=most.nodes,
            write=joined.valid,
            address=joined.head,
            value=joined.tail,
        )
        child = read(m, children, Cat(port, node), when=descend)
        parent = read(m, parents, node)
        m.d.comb += [Cat(crossed.head, crossed.approaching).eq(child), crossed.tail.eq(node)]

        m.d.sync += is_new.eq(0)
        with m.If(is_new):
            m.d.sync += self.size.eq(self.size + 1)
            for index in range(len(self.entries)):
                with m.If(self.size == index):
                    m.d.sync += self.entries[index].eq(
                        Cat(ports, self.delivers.bit_select(node, 1))
                    )

        with m.FSM() as steps:
            with m.State("IDLE"), m.If(self.start):
                m.d.sync += [node.eq(self.settings.position), is_new.eq(1)]
                m.d.sync += [self.size.eq(0), self.entries.eq(0)]
                m.next = "VISIT"
            with m.State("VISIT"):
                with m.If(ports.any()):
                    m.d.comb += descend.eq(1)
                    m.d.sync += crossed.port.eq(port)
                    m.next = "CROSS"
                with m.Elif(node == self.settings.position):
                    m.next = "IDLE"
                with m.Else():
                    m.d.sync += node.eq(parent)
            with m.State("CROSS"):
                m.d.comb += crossed.valid.eq(1)
                m.d.sync += [node.eq(crossed.head), is_new.eq(1)]
                m.next = "VISIT"
        m.d.comb += self.busy.eq(~steps.ongoing("IDLE"))
