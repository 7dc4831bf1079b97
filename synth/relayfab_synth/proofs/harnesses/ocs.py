"""A whole controller and port map, with any light, any relay, any table and any changes."""

from amaranth import Cat, Mux, Signal, Value

from relayfab_hw.logic import any_of, named
from relayfab_hw.optical.ocs import Ocs
from relayfab_model.spec import wire
from relayfab_model.spec.optical import OcsParameters
from relayfab_synth.proofs.harness import Harness


def _cycles_since(h: Harness, name: str, event: Value, most: int) -> Signal:
    """0 in the cycle after it. It stops at `most`, which is also where it starts."""
    count = Signal(range(most + 1), name=name, init=most)
    h.m.d.sync += count.eq(Mux(event, 0, count + (count < most)))
    return count


def ocs(*, degree: int, levels: int, timeout_bits: int) -> Harness:
    unit = Ocs(OcsParameters(degree=degree, flit_bits=32, levels=levels, timer_bits=8))
    h, longest = Harness(unit), 1 << timeout_bits
    h.drive_freely(unit, "rx", "relay_tx", "change", "table", "proceed", "host_busy")
    timeouts, change = unit.timeouts, unit.change
    for name in timeouts.shape().members:
        h.m.d.comb += timeouts[name].eq(h.constant(f"{name}_cycles", timeout_bits))

    drive = unit.drive.as_value()
    moves = named(h.m, "moves", drive != h.kept("drive_before", drive))
    light = named(h.m, "light", Cat(unit.tx).any())
    traffic = light | Cat(unit.relay_rx).any() | unit.port_enable.any() | ~unit.flush
    h.claim("switching_not_under_traffic", ~traffic, when=moves)
    dark_for = _cycles_since(h, "dark_for", traffic, longest)
    h.claim("switching_after_the_fibres_empty", dark_for > timeouts.dark, when=moves)

    # A change that replaces another does not inherit its wait.
    hasty = h.ever("hasty", change.valid & ~change.settle)
    steady_for = _cycles_since(h, "steady_for", moves, longest)
    h.claim("switching_ends_before_light", steady_for >= timeouts.settle, when=traffic & ~hasty)

    idle = h.kept("host_was_idle", ~unit.host_busy)
    may_stop = h.kept("may_stop", (change.valid & change.abort) | (idle & unit.proceed))
    stops = unit.flush & h.kept("was_running", ~unit.flush)
    h.claim("switching_after_a_drain", may_stop, when=stops)

    sends = any_of(tx.channel != wire.Channel.IDLE for tx in unit.tx)
    regrouped = h.ever("regrouped", moves & h.ever("sent", sends))
    waits = (timeouts.dark > 1) & (timeouts.settle > 1) & ~hasty
    h.goal(regrouped & sends & waits & ~h.ever("aborted", change.valid & change.abort))
    return h
