"""The collector's way from a COLLECT to its cells, at ports that have cells at any time."""

from functools import partial

from amaranth import Cat, Const, Signal

from relayfab_hw.logic import named, one_hot
from relayfab_hw.relay.combine.collector import Collector
from relayfab_hw.relay.parts.fifo import Fifo
from relayfab_model.spec import wire
from relayfab_synth.proofs.harness import Harness
from relayfab_synth.proofs.harnesses.packets import FLIT_BITS, LANE, LINK, Packets, Tree, token_of
from relayfab_synth.proofs.harnesses.relay import smallest_relay
from relayfab_synth.proofs.harnesses.stand_ins import plain_fifo


def collector(*, depth_limit: int) -> Harness:
    """Two batches. The link and the lane each have one job at a time, of any depth and batch."""
    p = smallest_relay(flit_bits=FLIT_BITS, depth_limit=depth_limit)
    unit = Collector(p)
    h = Harness(unit, stand_ins={Fifo: partial(plain_fifo, most=2)}, zeroed_memories=True)
    seeking, reserving, served = unit.seeking, unit.reserving, []
    h.drive_freely(unit, "has_cell")
    h.m.d.comb += unit.port_enable.eq(1)
    for port in (LINK, LANE):
        asks, batch = Packets(h, f"collect_{port}", unit.into[port], 0), h.free(f"batch_{port}")
        tree = Tree.any(h, port, degree=1, depth_limit=depth_limit)
        waiting = Signal(name=f"waiting_{port}")
        first = tree.header(
            format=wire.sum_format(p.partial_bits), length=1, token=token_of(Const(0), batch)
        )
        asks.send(first, when=~waiting)
        reserves = named(h.m, f"reserves_{port}", reserving.targets.any())
        reserves &= reserving.job[-1] == port
        h.m.d.sync += waiting.eq(waiting & ~reserves | asks.opens)
        h.m.d.comb += unit.ended[port].eq(one_hot(reserves, Const(0), p.landing_cells))
        level = h.kept(f"level_{port}", p.batches * tree.depth + batch, asks.opens)
        targets = h.kept(f"targets_of_{port}", tree.targets, asks.opens)
        h.claim(f"credits_taken_once_{port}", waiting, when=reserves)
        h.claim(f"credits_of_own_depth_and_batch_{port}", reserving.level == level, when=reserves)
        h.claim(f"credits_all_at_once_{port}", reserving.targets == targets, when=reserves)
        served.append(h.ever(f"served_{port}", reserves & level[0]))

    offered = h.kept("offered", unit.has_cell & ~reserving.targets)
    as_sought = reserving.level == h.kept("sought", seeking.level)
    on_offer = ((reserving.targets & ~offered) == 0) & as_sought
    h.claim("credits_taken_only_if_offered", on_offer, when=reserving.targets.any())
    h.goal(Cat(served).all() & h.ever("retried", (seeking.targets & ~unit.has_cell).any()))
    return h
