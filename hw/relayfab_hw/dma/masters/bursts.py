"""Cuts commands into bursts that AXI4 allows."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from relayfab_hw.dma.layouts import commands
from relayfab_hw.dma.queue import carry, give, inner_queue, items, queue
from relayfab_hw.logic import index_bits, lowest_alone, named, one_hot_mux
from relayfab_hw.unit import Unit
from relayfab_model.spec import dma

_INCREMENTING = 1


class Bursts(Unit):
    """The lowest client goes first. `ends` marks a command's last burst."""

    def __init__(self, *, address_bits: int, data_bits: int, clients: int) -> None:
        self._longest = min(dma.MAX_BURST_BEATS, 8 * dma.PAGE_BYTES // data_bits)
        burst = items(address=address_bits, mark=dma.MARK_BITS, ends=1, more=8)
        super().__init__(
            {"command": In(commands(address_bits)).array(clients), "burst": Out(burst)}
        )

    def build(self, m: Module) -> None:
        fronts = [queue(m, f"client_{n}", each, 2) for n, each in enumerate(self.command)]
        chosen = lowest_alone(m, "chosen", Cat(each.valid for each in fronts))
        left = Signal(fronts[0].payload.shape())
        beats = Signal(range(self._longest + 1))
        ends = Signal()
        room = named(m, "room", self._longest - left.address[: index_bits(self._longest)])
        carry(m, self.burst, address=left.address, mark=left.mark, ends=ends, more=beats - 1)
        with m.FSM():
            with m.State("IDLE"), m.If(chosen.any()):
                m.d.comb += [each.ready.eq(bit) for each, bit in zip(fronts, chosen, strict=True)]
                m.d.sync += left.eq(one_hot_mux(chosen, [each.p.as_value() for each in fronts]))
                m.next = "MEASURE"
            with m.State("MEASURE"):
                fits = left.beats <= room
                m.d.sync += [beats.eq(Mux(fits, left.beats, room)), ends.eq(fits)]
                m.next = "OFFER"
            with m.State("OFFER"):
                give(m, self.burst)
                with m.If(self.burst.ready):
                    m.d.sync += [
                        left.address.eq(left.address + beats),
                        left.beats.eq(left.beats - beats),
                    ]
                    m.next = "MEASURE"
                    with m.If(ends):
                        m.next = "IDLE"


def issue(
    m: Module,
    unit: Any,
    channel: str,
    bursts: Bursts,
    *,
    outstanding: int,
    allowed: Value | int = 1,
) -> tuple[Any, Value]:
    """Drives `ar` or `aw`. Returns the queue of bursts that await an answer, and when one joins."""

    def port(name: str) -> Signal:
        signal: Signal = getattr(unit, channel + name)
        return signal

    burst = bursts.burst
    shift = len(port("addr")) - len(burst.p.address)
    fields = {name: len(burst.p[name]) for name in ("address", "mark", "ends")}
    sent, awaited = inner_queue(m, "awaited", outstanding, **fields)
    bursts.also_reset_by(unit.abort)
    m.d.comb += [
        burst.ready.eq(~port("valid") & sent.ready & allowed),
        port("size").eq(shift),
        port("burst").eq(_INCREMENTING),
        port("cache").eq(dma.CACHE),
        unit.quiet.eq(~awaited.valid),
    ]
    issues = named(m, "issues", burst.valid & burst.ready & ~unit.abort)
    carry(m, sent, **{name: burst.p[name] for name in fields})
    with m.If(issues):
        give(m, sent)
        m.d.sync += [
            port("valid").eq(1),
            port("addr").eq(burst.p.address.shift_left(shift)),
            port("len").eq(burst.p.more),
        ]
    with m.Elif(port("ready")):
        m.d.sync += port("valid").eq(0)
    return awaited, issues


def watch(m: Module, unit: Any, awaited: Any, *, error: Value) -> None:
    """Keeps the first error until an `abort`."""
    with m.If(unit.abort):
        m.d.sync += unit.failed.eq(0)
    with m.Elif(error & ~unit.failed):
        m.d.sync += [unit.failed.eq(1), unit.failed_at.eq(awaited.p.address)]


def control_members(address_bits: int) -> dict[str, Any]:
    """`abort` drops every command, and lets the bursts that have begun end harmlessly."""
    return {"abort": In(1), "quiet": Out(1), "failed": Out(1), "failed_at": Out(address_bits)}
