"""What a source expects to deliver to each node: counted in the first pass, and then revised."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import delayed, lowest, named, read, table
from relayfab_hw.routing.parts.sizes import Sizes
from relayfab_hw.routing.parts.steps import staged, without_lowest
from relayfab_hw.unit import Unit
from relayfab_model.spec.tree_builder import EXPERT_PART
from relayfab_model.spec.tree_rule import TOKEN


class Census(Unit):
    """`count` and `revise` each take a cycle for each holder, and are `busy` from the cycle after.

    Otherwise `expected` and `certain` are those of node `shown`, within four cycles.
    """

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        nodes = sizes.most.nodes
        super().__init__(
            {
                "clear": In(1),
                "count": In(1),
                "revise": In(1),
                "busy": Out(1),
                "wanted": In(nodes),
                "needed": In(nodes),
                "delivers": In(nodes),
                "asked": Out(sizes.node),
                "part": In(EXPERT_PART.bits),
                "all_wanted": Out(sizes.fair),
                "shown": In(sizes.node),
                "expected": Out(sizes.expected),
                "certain": Out(sizes.tokens),
                "revised": Out(sizes.by_node(sizes.expected)),
            }
        )

    def build(self, m: Module) -> None:
        nodes = self._sizes.most.nodes
        todo = Signal(nodes)
        counted = Signal(nodes)
        revising = Signal()
        m.d.sync += [
            self.asked.eq(Mux(todo.any(), lowest(m, "next", todo), self.shown)),
            todo.eq(without_lowest(todo)),
        ]
        with m.If(self.count):
            m.d.sync += [todo.eq(self.wanted), revising.eq(0)]
        with m.If(self.revise):
            # An only holder gets the whole token that it expected.
            m.d.sync += [todo.eq(self.wanted & ~self.needed), revising.eq(1)]

        stages = [todo.any()]
        for name in ("asking", "reading", "adding", "writing"):
            stages.append(delayed(m, name, stages[-1], 1))
        adding, writing = stages[-2:]
        node_read = staged(m, "node_read", self.asked)
        node_added = staged(m, "node_added", node_read)
        node_written = staged(m, "node_written", node_added)
        row = Cat(self.expected, self.certain)
        counts = table(m, "counts", depth=nodes, write=writing, address=node_written, value=row)
        # A mask stands in for clearing the memory.
        is_counted = staged(m, "is_counted", counted.bit_select(node_read, 1))
        before = named(m, "before", Mux(is_counted, read(m, counts, node_read, when=1), 0))
        expected, certain = before[: len(self.expected)], before[len(self.expected) :]
        part = staged(m, "own_part", self.part)
        delivered = staged(m, "delivered", self.delivers.bit_select(node_read, 1))

        m.d.sync += row.eq(before)
        with m.If(adding & revising):
            m.d.sync += self.expected.eq(expected + Mux(delivered, TOKEN, 0) - part)
        with m.Elif(adding):
            m.d.sync += [
                self.expected.eq(expected + part),
                self.certain.eq(certain + (part == TOKEN)),
                self.all_wanted.eq(self.all_wanted + part),
                counted.eq(counted | 1 << node_added),
            ]
        with m.If(self.clear):
            m.d.sync += [counted.eq(0), self.all_wanted.eq(0)]
        m.d.comb += [
            self.busy.eq(Cat(stages).any()),
            self.revised.valid.eq(writing & revising),
            self.revised.node.eq(node_written),
            self.revised.value.eq(self.expected),
        ]
