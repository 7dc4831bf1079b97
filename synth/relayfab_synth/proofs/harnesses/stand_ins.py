"""Plain circuits that take the place of parts which a solver finds hard."""

from amaranth import Cat, Module, Mux, Signal, Value

from relayfab_hw.arith.adder import Adder
from relayfab_hw.logic import any_of, named, select
from relayfab_hw.relay.parts.depth_queues import DepthQueues
from relayfab_hw.relay.parts.fifo import Fifo
from relayfab_hw.unit import Unit, verilog_ports
from relayfab_synth.proofs.harness import Harness


class ShiftQueue:
    """Its front is always in one place, and an empty place is zero, so what it holds fixes its
    state. A ring has many states for the same contents, and a solver must learn each.
    """

    def __init__(self, m: Module, capacity: int, *, push: Value, item: Value, pop: Value) -> None:
        full = [Signal(name=f"place_{place}_full") for place in range(capacity)]
        items = [Signal(len(item), name=f"place_{place}") for place in range(capacity)]
        pops = named(m, "pops", pop & full[0])
        stays = named(m, "stays", Mux(pops, Cat(full) >> 1, Cat(full)))
        for place, behind in enumerate([*items[1:], 0]):
            joins = push & ~stays[place] & (stays[place - 1] if place else 1)
            m.d.sync += [
                full[place].eq(stays[place] | joins),
                items[place].eq(Mux(joins, item, Mux(pops, behind, items[place]))),
            ]
        self.valid, self.front, self.has_room = full[0], items[0], ~stays[-1]
        self._places = list(zip(full, items, strict=True))

    def holds(self, item: Value) -> Value:
        return any_of(full & (held == item) for full, held in self._places)

    def has_room_as(self, fifo: Fifo) -> Value:
        """With a front register, a pop makes no room until the next cycle."""
        return ~self._places[-1][0] if fifo._front_register else self.has_room


def plain_fifo(h: Harness, m: Module, fifo: Fifo, *, most: int | None = None) -> None:
    """The `fifo` proofs show that the real one does the same, given the room claimed here.

    With `most`, the claim is that it never holds more, and the other places are left out.
    """
    capacity = min(fifo._capacity, most or fifo._capacity)
    name, front = h.numbered("queue"), fifo.front
    queue = ShiftQueue(m, capacity, push=fifo.push, item=fifo.item, pop=front.ready)
    anything = h.free(f"{name}_when_empty", len(fifo.item))
    m.d.comb += [
        front.valid.eq(queue.valid),
        front.payload.eq(Mux(queue.valid, queue.front, anything)),
    ]
    h.claim(f"overflow_{name}", queue.has_room_as(fifo), when=fifo.push)


class PlainDepthQueues:
    """A plain queue for each depth, on the inputs of `unit`."""

    def __init__(self, m: Module, unit: DepthQueues, capacity: int) -> None:
        queues = []
        for level in range(len(unit.waiting)):
            inner = m.submodules[f"plain_{level}"] = Module()
            push = unit.enqueue & (unit.enqueue_level == level)
            pop = unit.dequeue & (unit.dequeue_level == level)
            queues.append(ShiftQueue(inner, capacity, push=push, item=unit.chunk, pop=pop))
        self.waiting = Cat(queue.valid for queue in queues)
        self.front = select(unit.dequeue_level, [queue.front for queue in queues])
        self.has_room = select(unit.enqueue_level, [queue.has_room for queue in queues])
        self.holds_chunk = any_of(queue.holds(unit.chunk) for queue in queues)


def plain_depth_queues(h: Harness, m: Module, unit: DepthQueues, *, most: int) -> None:
    """The `depth_queues` proof shows that the real ones do the same, given what is claimed here."""
    name, plain = h.numbered("depth_queues"), PlainDepthQueues(m, unit, most)
    anything = h.free(f"{name}_when_idle", len(unit.front))
    m.d.comb += [
        unit.waiting.eq(plain.waiting),
        unit.front.eq(Mux(unit.dequeue, plain.front, anything)),
        unit.shallow_turn.eq(h.free(f"{name}_shallow_turn")),
    ]
    rested = ~h.kept(f"{name}_just_left", unit.dequeue)
    may_leave = rested & unit.waiting.bit_select(unit.dequeue_level, 1)
    may_join = plain.has_room & ~plain.holds_chunk & (unit.enqueue_level < len(unit.waiting))
    h.claim(f"order_leaving_{name}", may_leave, when=unit.dequeue)
    h.claim(f"overflow_{name}", may_join, when=unit.enqueue)


def adder_without_carries(h: Harness, m: Module, adder: Adder) -> None:
    """Each bit of a sum then names an operand."""
    value = adder.a ^ adder.b
    for stage in range(adder._latency):
        register = Signal(len(value), name=f"sum_{stage}")
        with m.If(adder.advance):
            m.d.sync += register.eq(value)
        value = register
    m.d.comb += adder.sum.eq(value)


def anything(h: Harness, m: Module, unit: Unit) -> None:
    """Every output is free, so whatever holds with this holds with the part."""
    for _, is_input, port in verilog_ports(unit):
        if not is_input:
            m.d.comb += port.eq(h.free(h.numbered("anything"), len(port)))
