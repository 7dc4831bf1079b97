"""Plain circuits that take the place of parts which a solver finds hard."""

from amaranth import Cat, Module, Mux, Signal, Value

from relayfab_hw.arith.adder import Adder
from relayfab_hw.logic import named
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


def plain_fifo(h: Harness, m: Module, fifo: Fifo) -> None:
    """The `fifo` proof shows that the real one does the same, given the room claimed here."""
    name, front = h.numbered("queue"), fifo.front
    queue = ShiftQueue(m, fifo._capacity, push=fifo.push, item=fifo.item, pop=front.ready)
    anything = h.free(f"{name}_when_empty", len(fifo.item))
    m.d.comb += [
        front.valid.eq(queue.valid),
        front.payload.eq(Mux(queue.valid, queue.front, anything)),
    ]
    h.claim(f"overflow_{name}", queue.has_room, when=fifo.push)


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
