"""Small steps of arithmetic, as the tree rule uses them."""

from amaranth import Module, Mux, Signal, Value


def staged(m: Module, name: str, value: Value) -> Signal:
    """The value of the cycle before."""
    register = Signal(len(Value.cast(value)), name=name, reset_less=True)
    m.d.sync += register.eq(value)
    return register


def beyond(value: Value, allowed: Value) -> Value:
    """max(0, value − allowed)"""
    difference = value - allowed
    return Mux(difference[-1], 0, difference[: len(value)])


def at_most(value: Value, most: int) -> Value:
    return Mux(value > most, most, value)[: most.bit_length()]


def without_lowest(mask: Value) -> Value:
    return mask & (mask - 1)
