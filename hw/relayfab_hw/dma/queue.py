"""The queues by which the DMA's units talk.

Every `ready` in the DMA follows from registers, so a unit may wait for it before raising `valid`.
"""

from typing import Any

from amaranth import Module, Signal, Value
from amaranth.lib import data, stream

from relayfab_hw.logic import named, stepped
from relayfab_hw.relay.parts.fifo import Fifo


def items(**fields: Any) -> stream.Signature:
    return stream.Signature(data.StructLayout(fields))


def carry(m: Module, to: Any, **fields: Value | int) -> None:
    """Outside any condition, a wide payload needs no gates to hide it while it is not valid."""
    m.d.comb += [to.p[name].eq(value) for name, value in fields.items()]


def give(m: Module, to: Any, **fields: Value | int) -> None:
    m.d.comb += to.valid.eq(1)
    carry(m, to, **fields)


def queue(
    m: Module,
    name: str,
    of: Any,
    capacity: int,
    *,
    reset: Value | None = None,
    front_register: bool = False,
) -> stream.Interface:
    """Returns the front of a queue whose back is the stream `of`. A full one takes nothing.

    A queue of two always has a `front_register`, which costs it nothing.
    """
    layout = of.payload.shape()
    fifo = m.submodules[name] = Fifo(
        bits=layout.size, capacity=capacity, front_register=front_register or capacity == 2
    )
    front = stream.Signature(layout).create(path=(f"{name}_front",))
    count, full = Signal(range(capacity + 1), name=f"{name}_count"), Signal(name=f"{name}_full")
    pops = named(m, f"{name}_pops", front.valid & front.ready)
    m.d.comb += [
        of.ready.eq(~full),
        fifo.push.eq(of.valid & ~full),
        fifo.item.eq(of.payload),
        front.valid.eq(fifo.front.valid),
        front.payload.eq(fifo.front.payload),
        fifo.front.ready.eq(front.ready),
    ]
    m.d.sync += [
        count.eq(stepped(count, up=fifo.push, down=pops)),
        full.eq(~pops & (full | (fifo.push & (count == capacity - 1)))),
    ]
    if reset is not None:
        fifo.also_reset_by(reset)
        with m.If(reset):
            m.d.sync += [count.eq(0), full.eq(0)]
    return front


def inner_queue(
    m: Module, name: str, capacity: int, *, reset: Value | None = None, **fields: Any
) -> tuple[stream.Interface, stream.Interface]:
    """Its back and its front."""
    back = items(**fields).create(path=(f"{name}_back",))
    return back, queue(m, name, back, capacity, reset=reset)
