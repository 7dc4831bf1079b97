"""Combinational building blocks, as trees, so that their depth grows with the log of their size."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import memory

MACRO_WORDS = 32
"""A memory of so many words or more has a registered read, so that it can be a macro."""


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


def flit_of(whole: Value, index: Value, bits: int) -> Value:
    """The last is padded with zeros."""
    padded = Cat(whole, Const(0, -len(whole) % bits))
    return select(index, [padded[at : at + bits] for at in range(0, len(padded), bits)])


def one_hot(valid: Value, index: Value, width: int) -> Value:
    """Zero unless `valid`, even while `index` comes from memory that was never written."""
    return Mux(valid, (Const(1) << index[: index_bits(width)])[:width], 0)


def times(value: Value, factor: int) -> Value:
    """By shifts and adds, or synthesis would spend a multiplier on it."""
    return total(value.shift_left(bit) for bit in range(factor.bit_length()) if factor >> bit & 1)


def short_product(short: Value, value: Value) -> Value:
    """As `times`. An FPGA's multiplier is slower than a few rows of adders, and far from them."""
    return total(Mux(bit, value, 0).shift_left(place) for place, bit in enumerate(short))


def above_lowest(m: Module, name: str, mask: Value) -> Signal:
    """The places that have a set bit below them."""
    spread = named(m, f"{name}_1", mask.shift_left(1)[: len(mask)])
    for span in (1 << step for step in range(index_bits(len(mask)))):
        spread = named(m, f"{name}_{2 * span}", spread | spread.shift_left(span)[: len(mask)])
    return spread


def lowest_alone(m: Module, name: str, mask: Value) -> Signal:
    """The mask with all but its lowest set bit cleared."""
    bits = named(m, f"{name}_among", mask)
    return named(m, name, bits & ~above_lowest(m, f"{name}_above", bits))


def index_of(m: Module, name: str, one: Value) -> Signal:
    """Of the one set bit; 0 if there is none."""
    places = range(len(one))
    digits = [
        (one & sum(1 << place for place in places if place >> digit & 1)).any()
        for digit in range(index_bits(len(one)))
    ]
    return named(m, name, Cat(digits))


def lowest(m: Module, name: str, mask: Value) -> Signal:
    """The index of the lowest set bit; 0 if there is none."""
    return index_of(m, name, lowest_alone(m, f"{name}_only", mask))


def highest(m: Module, name: str, mask: Value) -> Signal:
    return index_of(m, name, lowest_alone(m, f"{name}_from_top", mask[::-1])[::-1])


def one_hot_mux(one: Value, choices: Sequence[Value]) -> Value:
    """The choice at the one set bit; 0 if there is none."""
    return any_of(Mux(bit, choice, 0) for bit, choice in zip(one, choices, strict=True))


def round_robin(m: Module, name: str, requests: Value, taken: Value) -> Signal:
    """Round robin, as a mask: the first request above the last one `taken`, else the lowest."""
    count = len(requests)
    later = Signal(count, name=f"{name}_later", init=(1 << count) - 2)
    twice = named(m, f"{name}_twice", Cat(requests & later, requests))
    above = above_lowest(m, f"{name}_above", twice)
    first = named(m, f"{name}_first", twice & ~above)
    with m.If(taken):
        m.d.sync += later.eq(Mux(above[count], above[:count], above[count:]))
    return named(m, name, first[:count] | first[count:])


def stepped(count: Value, *, up: Value, down: Value) -> Value:
    """`count + up - down`, with the sums ready before `up` and `down` are."""
    return Mux(up == down, count, Mux(up, count + 1, count - 1))


def delayed(m: Module, name: str, value: Value, cycles: int, *, reset: bool = True) -> Value:
    """Data that travels beside a valid bit needs no reset."""
    for stage in range(cycles):
        register = Signal(len(Value.cast(value)), name=f"{name}_{stage + 1}", reset_less=not reset)
        m.d.sync += register.eq(value)
        value = register
    return value


def stage(
    m: Module, name: str, before: Mapping[str, Value] | None = None, kept: str = "", /, **new: Value
) -> dict[str, Value]:
    """A stage's registers, with no reset: `new` ones, and those `kept` from the stage `before`."""
    values = {field: before[field] for field in kept.split() if before} | new
    registers: dict[str, Value] = {}
    for field, value in values.items():
        registers[field] = Signal(max(1, len(value)), name=f"{name}_{field}", reset_less=True)
        m.d.sync += registers[field].eq(value)
    return registers


def counted(m: Module, name: str, events: Value, bits: int) -> Value:
    """How many bits of `events` were set before this cycle. Threes are added in their own cycle."""
    before = Signal(bits, name=f"{name}_before")
    threes = (total(events[at : at + 3])[:2] for at in range(0, len(events), 3))
    new = total(delayed(m, f"{name}_{index}", each, 1) for index, each in enumerate(threes))
    count = named(m, f"{name}_count", (before + new)[:bits])
    m.d.sync += before.eq(count)
    return count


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
    """At once; or with `when`, in the next cycle, and held until it is set again.

    With `when`, nothing may depend on a read of the word that is being written: a macro's is junk.
    """
    port = ram.read_port(domain="comb" if when is None else "sync")
    m.d.comb += port.addr.eq(address)
    if when is not None:
        m.d.comb += port.en.eq(when)
    return port.data
