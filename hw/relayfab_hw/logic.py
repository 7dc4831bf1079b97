"""Combinational building blocks, as trees, so that their depth grows with the log of their size."""

import operator
from collections.abc import Callable, Iterable, Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import memory


def index_bits(count: int) -> int:
    """At least one, because Verilog has no empty port."""
    return max(1, (count - 1).bit_length())


def named(m: Module, name: str, value: Value) -> Signal:
    """Amaranth builds an expression again at each use; a signal builds it once."""
    signal = Signal(Value.cast(value).shape(), name=name)
    m.d.comb += signal.eq(value)
    return signal


def _tree(join: Callable[[Value, Value], Value], values: Sequence[Value]) -> Value:
    if len(values) <= 1:
        return values[0] if values else Const(0, 1)
    half = len(values) // 2
    return join(_tree(join, values[:half]), _tree(join, values[half:]))


def total(values: Iterable[Value]) -> Value:
    return _tree(operator.add, list(values))


def any_of(values: Iterable[Value]) -> Value:
    return _tree(operator.or_, list(values))


def select(index: Value, choices: Sequence[Value | None]) -> Value:
    """`choices[index]`. None marks an index that never comes, and costs nothing."""
    level = list(choices)
    for bit in range(index_bits(len(level))):
        pairs = zip(level[::2], [*level[1::2], None], strict=False)
        level = [
            high if low is None else low if high is None else Mux(index[bit], high, low)
            for low, high in pairs
        ]
    return level[0]


def one_hot(valid: Value, index: Value, width: int) -> Value:
    """Zero unless `valid`, even while `index` comes from memory that was never written."""
    return Mux(valid, (Const(1) << index[: index_bits(width)])[:width], 0)


def lowest(m: Module, name: str, mask: Value) -> Signal:
    """The index of the lowest set bit; 0 if there is none."""
    bits = named(m, f"{name}_among", mask)
    only = named(m, f"{name}_only", (bits & -bits)[: len(bits)])
    places = range(len(bits))
    digits = [
        (only & sum(1 << place for place in places if place >> digit & 1)).any()
        for digit in range(index_bits(len(bits)))
    ]
    return named(m, name, Cat(digits))


def highest(m: Module, name: str, mask: Value) -> Signal:
    below_top = lowest(m, f"{name}_from_top", mask[::-1])
    return named(m, name, (len(mask) - 1 - below_top)[: len(below_top)])


def next_in_turn(m: Module, name: str, requests: Value, taken: Value) -> Signal:
    """Round robin: the first request above the last one `taken`, else the lowest."""
    previous = Signal(index_bits(len(requests)), name=f"{name}_previous")
    later = named(m, f"{name}_later", (requests >> previous >> 1 << 1 << previous)[: len(requests)])
    winner = lowest(m, name, Mux(later.any(), later, requests))
    with m.If(taken):
        m.d.sync += previous.eq(winner)
    return winner


def delayed(m: Module, name: str, value: Value, cycles: int) -> Value:
    for stage in range(cycles):
        register = Signal(len(Value.cast(value)), name=f"{name}_{stage + 1}")
        m.d.sync += register.eq(value)
        value = register
    return value


def table(
    m: Module, name: str, *, depth: int, write: Value, address: Value, value: Value
) -> memory.Memory:
    """A memory with its one write port. Nothing may depend on its contents before a write."""
    ram = m.submodules[name] = memory.Memory(
        shape=len(Value.cast(value)), depth=max(2, depth), init=[]
    )
    port = ram.write_port()
    m.d.comb += [port.en.eq(write), port.addr.eq(address), port.data.eq(value)]
    return ram


def read(m: Module, ram: memory.Memory, address: Value, *, when: Value | None = None) -> Value:
    """At once; or with `when`, in the next cycle, and held until it is set again."""
    port = ram.read_port(domain="comb" if when is None else "sync")
    m.d.comb += port.addr.eq(address)
    if when is not None:
        m.d.comb += port.en.eq(when)
    return port.data
