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
from relayfab_hw.relay.parts.buffer import place_count
from relayfab_hw.relay.parts.sender import Sender
from relayfab_synth.proofs.harness import Harness

Choose = Callable[[Any], Value]
Outputs = list[tuple[Any, Value]]
"""Each output port, with its value."""


def _spending(h: Harness, name: str, spent: Any, ordered: Value, choose: Choose) -> Outputs:
    """Each cell that is `ordered`, a bit for each place, is offered back once."""
    unspent = Signal(len(ordered), name=f"{name}_unspent")
    offered = named(h.m, f"{name}_offered", spent.payload.as_value())
    given_back = one_hot(spent.valid & spent.ready, offered, len(unspent))
    h.m.d.sync += unspent.eq(unspent & ~given_back | ordered)
    h.claim(f"overflow_cells_of_{name}_are_new", (ordered & unspent) == 0)
    return [
        (spent.payload, choose(spent.payload)),
        (spent.valid, unspent.bit_select(offered, 1) & choose(spent.valid)),
    ]


def cell_ordered(unit: Sender) -> Value:
    """A bit for each place, set as the sender takes an order to read it."""
    order, geometry = unit.order, unit._geometry
    places = place_count(geometry.place, geometry.buffers)
    return one_hot(order.valid & order.ready, order.p.place.as_value(), places)


def _sender(h: Harness, unit: Sender, choose: Choose) -> Outputs:
    """Once it is not busy, it is ready for an order and for a header until each comes."""
    name = h.numbered("sender")
    outputs = [(unit.busy, choose(unit.busy))]
    for part, port in (("order", unit.order), ("header", unit.header)):
        promised = Signal(name=f"{name}_promised_{part}")
        h.m.d.sync += promised.eq((promised | ~unit.busy) & ~port.valid)
        outputs.append((port.ready, promised | ~unit.busy | choose(port.ready)))
    return outputs + _spending(h, name, unit.spent, cell_ordered(unit), choose)


def operands_ordered(unit: Station, cells: int) -> Value:
    """A bit for each cell of each port, set as the station takes an order to read it."""
    order = unit.order
    ports = len(order.p.ports)
    named_cells = [order.p.cells.word_select(n, len(order.p.cells) // ports) for n in range(ports)]
    starts = order.valid & order.ready
    return Cat(one_hot(starts & order.p.ports[n], named_cells[n], cells) for n in range(ports))


def _station(h: Harness, unit: Station, choose: Choose) -> Outputs:
    """With one lane. It announces each job once, in a sum cell that has been vacated."""
    name, order, announcing = h.numbered("station"), unit.order, unit.announcing
    starts, announces = order.valid & order.ready, announcing.valid & announcing.ready
    busy = h.kept(f"{name}_busy", starts, starts | announces)
    job = h.kept(f"{name}_job", order.p.job, starts)
    sums = Signal(unit._sum_cells, name=f"{name}_sums")
    vacated = one_hot(unit.vacate, unit.vacated, len(sums))
    h.m.d.sync += sums.eq(sums & ~vacated | one_hot(announces, announcing.p.cell, len(sums)))
    h.claim(f"overflow_sums_of_{name}_vacated_once", (vacated & ~sums) == 0)
    in_free_cell = (~sums).bit_select(announcing.p.cell, 1)
    ordered = operands_ordered(unit, 1 << len(unit.spent.p.cell))
    return [
        (order.ready, ~busy & choose(order.ready)),
        (announcing.p.cell, choose(announcing.p.cell)),
        (announcing.valid, busy & in_free_cell & choose(announcing.valid)),
        (announcing.p.job, Mux(announcing.valid, job, choose(announcing.p.job))),
        *_spending(h, name, unit.spent, ordered, choose),
    ]


def _outline(h: Harness, unit: Sender | Station, choose: Choose) -> Outputs:
    return _sender(h, unit, choose) if isinstance(unit, Sender) else _station(h, unit, choose)


def outlined(h: Harness, m: Module, unit: Sender | Station) -> None:
    """As a stand-in. A sender shows each header that it takes on `flits`, a cycle later."""
    outputs = _outline(h, unit, lambda port: h.free(h.numbered("choice"), len(Value.cast(port))))
    m.d.comb += [Value.cast(port).eq(value) for port, value in outputs]
    if isinstance(unit, Sender):
        claim_ready(h, unit)
        m.d.sync += [
            unit.flits.valid.eq(unit.header.valid),
            unit.flits.p.data.eq(Mux(unit.header.valid, unit.header.payload, 0)),
        ]
        m.d.comb += unit.flits.p.last.eq(1)


def claim_ready(h: Harness, sender: Sender) -> None:
    """Control does not wait for `ready`, so an order that came too soon would be a packet lost."""
    for port in (sender.order, sender.header):
        h.claim(h.numbered("order_finds_sender_ready"), port.ready, when=port.valid)


def claim_within_outline(h: Harness, unit: Sender | Station) -> None:
    for port, value in _outline(h, unit, Value.cast):
        h.claim(h.numbered("handshakes_as_outlined"), Value.cast(port) == value)
