"""A core's bounded queue of exceptions."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from relayfab_hw.aggregation import layouts
from relayfab_hw.logic import delayed, index_bits, named, read, stepped, table
from relayfab_hw.unit import Unit
from relayfab_model.spec.aggregation import QUEUE_SLACK, HynaParameters


class ExceptionQueue(Unit):
    """Every packet that `passes` is written to the free entry, which only `diverts` keeps.

    `own` and `held` are the front's flit of that `index`, a cycle after `reads`.
    """

    def __init__(self, parameters: HynaParameters) -> None:
        self._parameters = parameters
        super().__init__(
            {
                "passes": In(1),
                "passing": In(layouts.passing_flit(parameters)),
                "diverts": In(1),
                "descriptor": In(layouts.descriptor(parameters)),
                "room": Out(1),
                "waiting": Out(1),
                "front": Out(layouts.descriptor(parameters)),
                "pop": In(1),
                "reads": In(1),
                "index": In(index_bits(parameters.chunk_flits)),
                "own": Out(parameters.flit_bits),
                "held": Out(parameters.flit_bits),
            }
        )

    def build(self, m: Module) -> None:
        capacity, flits = self._parameters.queue, self._parameters.chunk_flits
        head, tail = (Signal(index_bits(capacity), name=name) for name in ("head", "tail"))
        count, push = Signal(range(capacity + 1)), self.passes & self.diverts
        m.d.sync += count.eq(stepped(count, up=push, down=self.pop))

        def after(pointer: Value) -> Value:
            return Mux(pointer == capacity - 1, 0, pointer + 1)[: len(pointer)]

        for pointer, moves in ((head, self.pop), (tail, push)):
            with m.If(moves):
                m.d.sync += pointer.eq(after(pointer))

        bits = (flits - 1).bit_length()
        descriptors = table(
            m, "descriptors", depth=capacity, write=push, address=tail, value=self.descriptor
        )
        values = table(
            m,
            "flits",
            depth=capacity * flits,
            write=self.passes,
            address=Cat(self.passing.index[:bits], tail),
            value=Cat(self.passing.own, self.passing.held),
        )
        # The front is read a cycle ahead, so one that is only now being written goes round.
        next_head = named(m, "next_head", Mux(self.pop, after(head), head))
        stored = read(m, descriptors, next_head, when=Const(1))
        newest = delayed(m, "newest", self.descriptor, 1, reset=False)
        is_newest = delayed(m, "is_newest", push & (tail == next_head), 1)
        both = read(m, values, Cat(self.index[:bits], head), when=self.reads)
        m.d.comb += [
            self.room.eq(count < capacity - QUEUE_SLACK),
            self.waiting.eq(count != 0),
            self.front.eq(Mux(is_newest, newest, stored)),
            Cat(self.own, self.held).eq(both),
        ]
