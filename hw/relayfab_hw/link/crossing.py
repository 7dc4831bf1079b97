"""Clock crossings. Their registers have fixed names, by which the timing constraints find them."""

from amaranth import Module, Signal, Value
from amaranth.lib import memory, stream, wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import named
from relayfab_model.spec.link import QUEUE_BITS


def synchronized(m: Module, name: str, value: Value, domain: str, *, reset: bool = True) -> Signal:
    """Two cycles late. The first register, which may be metastable, is `<name>_meta`."""
    for stage in ("meta", "settled"):
        register = Signal(len(value), name=f"{name}_{stage}", reset_less=not reset)
        m.d[domain] += register.eq(value)
        value = register
    return register


def pulse_across(m: Module, name: str, pulse: Value, *, source: str, sink: str) -> Value:
    toggle, before = Signal(name=f"{name}_toggle"), Signal(name=f"{name}_before")
    seen = synchronized(m, name, toggle, sink)
    m.d[source] += toggle.eq(toggle ^ pulse)
    m.d[sink] += before.eq(seen)
    return seen ^ before


class CrossingQueue(wiring.Component):
    """A queue with Gray pointers. Each side is cleared by one cycle of its own domain's reset.

    Neither side may be used from the start of the first reset until both have been cleared.
    `drained` tells the writer, some cycles late, that the queue is empty.
    """

    def __init__(self, name: str, bits: int, *, writer: str, reader: str) -> None:
        self._name, self._writer, self._reader = name, writer, reader
        items = stream.Signature(bits)
        super().__init__({"back": In(items), "front": Out(items), "drained": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m, name, writer, reader = Module(), self._name, self._writer, self._reader
        push = named(m, "push", self.back.valid & self.back.ready)
        tail, _, tail_gray = _pointer(m, f"{name}_tail", writer, push)
        pop = named(m, "pop", self.front.valid & self.front.ready)
        _, next_head, head_gray = _pointer(m, f"{name}_head", reader, pop)
        tail_seen = synchronized(m, f"{name}_tail", tail_gray, reader)
        head_seen = synchronized(m, f"{name}_head", head_gray, writer)

        items = m.submodules[f"{name}_items"] = memory.Memory(
            shape=len(self.back.payload), depth=1 << QUEUE_BITS, init=[]
        )
        write, read = items.write_port(domain=writer), items.read_port(domain=reader)
        head_before = Signal.like(head_seen)
        m.d[writer] += [head_before.eq(head_seen), self.drained.eq(tail_gray == head_before)]
        m.d.comb += [
            write.en.eq(push),
            write.addr.eq(tail),
            write.data.eq(self.back.payload),
            # A Gray pointer that is one lap ahead differs in its top two bits.
            self.back.ready.eq(tail_gray != head_seen ^ (0b11 << QUEUE_BITS - 1)),
            read.addr.eq(next_head),
            self.front.payload.eq(read.data),
            self.front.valid.eq(head_gray != tail_seen),
        ]
        return m


def _pointer(m: Module, name: str, domain: str, moves: Value) -> tuple[Signal, Signal, Signal]:
    """In binary, its next value, and in Gray code."""
    count, gray = (Signal(QUEUE_BITS + 1, name=f"{name}_{each}") for each in ("count", "gray"))
    following = named(m, f"{name}_next", (count + moves)[: len(count)])
    m.d[domain] += [count.eq(following), gray.eq(following ^ following[1:])]
    return count, following, gray
