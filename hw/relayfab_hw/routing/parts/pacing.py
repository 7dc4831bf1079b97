"""Joins streams that move in any cycle to a builder whose steps take several."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import stream


def ticks(m: Module, cycles: int, idle: Value) -> Signal:
    """The last cycle of each step. The first step starts as `idle` falls."""
    beat, tick = Signal(range(cycles)), Signal()
    m.d.sync += [beat.eq(Mux(idle | tick, 0, beat + 1)), tick.eq(beat == cycles - 2)]
    return tick


def hold(m: Module, name: str, valid: Value, payload: Value, tick: Value) -> tuple[Signal, Signal]:
    """Keeps a beat from the cycle after it comes until the tick, for logic with cuts."""
    is_held = Signal(name=f"{name}_is_held")
    held = Signal(len(payload), name=f"{name}_held", reset_less=True)
    m.d.sync += is_held.eq(valid | (is_held & ~tick))
    with m.If(~is_held):
        m.d.sync += held.eq(payload)
    return is_held, held


def give_once(
    m: Module, name: str, inner: stream.Interface, outer: stream.Interface, tick: Value
) -> None:
    """A beat can leave in any cycle. Its source learns of that at the first tick after it."""
    is_taken = Signal(name=f"{name}_is_taken")
    m.d.sync += is_taken.eq(Mux(is_taken, ~tick, outer.valid & outer.ready))
    m.d.comb += [
        inner.ready.eq(is_taken),
        outer.valid.eq(inner.valid & ~is_taken),
        outer.payload.eq(Mux(is_taken, 0, inner.payload)),
    ]
