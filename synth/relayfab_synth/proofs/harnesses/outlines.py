"""What control sees of a sender and of a station: the ports' behaviour, without data or timing.

An outline maps any choice of outputs to one that is allowed. With free choices it stands in for
its part. With the real part's outputs as the choices it must change none, which that part's own
proof claims. So whatever holds with the outline holds with the part.
"""

from collections.abc import Callable
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value

from relayfab_hw.logic import named, one_hot
from relayfab_hw.relay.combine.station import Station
from relayfab_hw.relay.parts.sender import Sender
from relayfab_synth.proofs.harness import Harness

Choose = Callable[[Any], Value]
Outputs = list[tuple[Any, Value]]
"""Each output port, with its value."""


def _sender(h: Harness, unit: Sender, choose: Choose) -> Outputs:
    """It offers each cell back once, and is busy at least until then."""
    name, order, spent = h.numbered("sender"), unit.order, unit.spent
    ordered, taken = order.valid & order.ready, spent.valid & spent.ready
    has_cell = h.kept(f"{name}_has_cell", ordered, ordered | taken)
    place = h.kept(f"{name}_place", Cat(order.p.buffer, order.p.cell), ordered)
    offering = h.kept(f"{name}_offering", spent.valid & ~spent.ready)
    may_be_busy = h.kept(f"{name}_may_be_busy", unit.busy | ordered)
    return [
        (spent.valid, has_cell & (offering | choose(spent.valid))),
        (spent.payload, Mux(spent.valid, place, choose(spent.payload))),
        (unit.busy, has_cell & ~spent.valid | may_be_busy & choose(unit.busy)),
        (order.ready, ~unit.busy & (~spent.valid | spent.ready & unit._overlap)),
    ]


def operands_ordered(unit: Station, cells: int) -> Value:
    """A bit for each cell of each port, set as the station takes an order to read it."""
    order = unit.order
    ports = len(order.p.ports)
    named_cells = [order.p.cells.word_select(n, len(order.p.cells) // ports) for n in range(ports)]
    starts = order.valid & order.ready
    return Cat(one_hot(starts & order.p.ports[n], named_cells[n], cells) for n in range(ports))


def _station(h: Harness, unit: Station, choose: Choose) -> Outputs:
    """With one lane. It finishes each job once, and offers each operand's cell back once."""
    name, order, spent, finished = h.numbered("station"), unit.order, unit.spent, unit.finished
    starts, cells = order.valid & order.ready, 1 << len(spent.p.cell)
    busy = h.kept(f"{name}_busy", starts, starts | finished.valid & finished.ready)
    job = h.kept(f"{name}_job", order.p.job, starts)
    unspent = Signal(len(order.p.ports) * cells, name=f"{name}_unspent")
    offered = named(h.m, f"{name}_offered", Cat(spent.p.cell, spent.p.buffer))
    given_back = Mux(spent.valid & spent.ready, 1 << offered, 0)
    ordered = operands_ordered(unit, cells)
    h.m.d.sync += unspent.eq(unspent & ~given_back | ordered)
    h.claim(f"operands_of_{name}_are_new", (ordered & unspent) == 0)
    return [
        (order.ready, ~busy & choose(order.ready)),
        (spent.payload, choose(spent.payload)),
        (spent.valid, unspent.bit_select(offered, 1) & choose(spent.valid)),
        (finished.valid, busy & choose(finished.valid)),
        (finished.p.job, Mux(finished.valid, job, choose(finished.p.job))),
        (finished.p.cell, choose(finished.p.cell)),
    ]


def _outline(h: Harness, unit: Sender | Station, choose: Choose) -> Outputs:
    return _sender(h, unit, choose) if isinstance(unit, Sender) else _station(h, unit, choose)


def outlined(h: Harness, m: Module, unit: Sender | Station) -> None:
    """As a stand-in. A sender shows each header that it takes on `flits`, a cycle later."""
    outputs = _outline(h, unit, lambda port: h.free(h.numbered("choice"), len(Value.cast(port))))
    m.d.comb += [Value.cast(port).eq(value) for port, value in outputs]
    if isinstance(unit, Sender):
        ordered = unit.order.valid & unit.order.ready
        m.d.sync += [
            unit.flits.valid.eq(ordered),
            unit.flits.p.data.eq(Mux(ordered, unit.order.p.header, 0)),
        ]
        m.d.comb += unit.flits.p.last.eq(1)


def claim_within_outline(h: Harness, unit: Sender | Station) -> None:
    for port, value in _outline(h, unit, Value.cast):
        h.claim(h.numbered("handshakes_as_outlined"), Value.cast(port) == value)
