"""The combiner's control, between a child and a host that answer in any order, after any time."""

from functools import partial

from amaranth import Cat, Const, Module, Mux, Signal, Value

from relayfab_hw.logic import any_of, named, one_hot
from relayfab_hw.relay.combine.collector import Collector
from relayfab_hw.relay.combine.combiner import Combiner
from relayfab_hw.relay.combine.station import Station
from relayfab_hw.relay.parts.depth_queues import DepthQueues
from relayfab_hw.relay.parts.fifo import Fifo
from relayfab_hw.relay.parts.header import get
from relayfab_hw.relay.parts.sender import Sender
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import RelayParameters
from relayfab_synth.proofs.harness import Harness, StandIns
from relayfab_synth.proofs.harnesses.collector import plain_collector
from relayfab_synth.proofs.harnesses.outlines import cell_ordered, operands_ordered, outlined
from relayfab_synth.proofs.harnesses.packets import (
    FLIT_BITS,
    LINK,
    Mark,
    Packets,
    Tree,
    header,
    tag_of,
    token_of,
)
from relayfab_synth.proofs.harnesses.relay import smallest_relay
from relayfab_synth.proofs.harnesses.stand_ins import (
    plain_depth_queues,
    plain_fifo,
)


def _answer(h: Harness, unit: Combiner, p: RelayParameters, port: int, read: Value) -> Value:
    """A child or the host, whose cells are `read`. High when its operand of the marked job is."""
    cells, asking = p.landing_cells, unit.collect_out[port]
    asks = Packets(h, f"asks_{port}", asking, 0)
    answers = Packets(h, f"answers_{port}", unit.into[port], p.chunk_flits)
    asked, landed, marked = (
        Signal(cells, name=f"{name}_{port}") for name in ("asked", "landed", "marked")
    )
    cell = h.within(f"cell_{port}", 0, cells - 1)
    asks.take()
    answers.send(header(cell=cell, length=p.chunk_flits), when=asked.bit_select(cell, 1))
    new = named(h.m, f"new_{port}", one_hot(asks.opens, get(asking.p.data, wire.CELL), cells))
    answered = one_hot(answers.ends, h.kept(f"answering_{port}", cell, answers.opens), cells)
    h.m.d.sync += [
        asked.eq(asked & ~answered | new),
        landed.eq(landed & ~read | answered),
        marked.eq(marked & ~read | Mux(tag_of(asking.p.data, 1), new, 0)),
    ]
    h.claim(f"overflow_landing_cell_{port}", (new & (asked | landed)) == 0)
    depth = get(asking.p.data, wire.DEPTH) - (port == LINK)
    level = depth if p.batches == 1 else Cat(get(asking.p.data, wire.BATCH), depth)
    far_cell = get(asking.p.data, wire.CELL)
    its_own = (far_cell == level) | (far_cell >= p.landing_levels(port))
    h.claim(f"credits_reserved_by_depth_and_batch_{port}", its_own, when=asks.opens)
    h.claim(f"operands_read_once_landed_{port}", (read & ~landed) == 0)
    return (read & marked).any()


def _free_slot(h: Harness, unit: Combiner, asks: Packets, cells: int) -> tuple[Value, Value]:
    """The parent: (the landing cell that it would name, whether that is free)."""
    slot, lent, out = h.within("slot", 0, cells - 1), Signal(cells, name="lent"), unit.out[LINK]
    answered = get(out.p.data, wire.CELL)
    h.m.d.sync += lent.eq(
        lent & ~one_hot(out.valid, answered, cells) | one_hot(asks.opens, slot, cells)
    )
    h.claim("overflow_parents_cell", lent.bit_select(answered, 1), when=out.valid)
    return slot, ~lent.bit_select(slot, 1)


def combiner(*, batches: int, entrances: tuple[int, ...], jobs: int, endless: bool) -> Harness:
    """One link, one lane, one station, and two landing cells a port for each batch. COLLECTs come
    by `entrances`, each while fewer than `jobs` of its own await their sums. Unless they are
    `endless`, no more come after those.
    """
    p = smallest_relay(flit_bits=FLIT_BITS, batches=batches)
    unit, ports, cells = Combiner(p), range(p.ports), p.landing_cells
    station_reads, sender_reads = Signal(p.ports * cells), [Signal(p.ports * cells) for _ in ports]
    unwatched = iter(sender_reads)

    def watched_station(h: Harness, m: Module, station: Station) -> None:
        outlined(h, m, station)
        m.d.comb += station_reads.eq(operands_ordered(station, cells))

    def watched_sender(h: Harness, m: Module, sender: Sender) -> None:
        outlined(h, m, sender)
        m.d.comb += next(unwatched).eq(cell_ordered(sender))

    stand_ins: StandIns = {
        Fifo: partial(plain_fifo, most=jobs * len(entrances)),
        DepthQueues: partial(plain_depth_queues, most=jobs),
        Collector: partial(plain_collector, slots=jobs, entrances=entrances),
        Station: watched_station,
        Sender: watched_sender,
    }
    h = Harness(unit, stand_ins=stand_ins, zeroed_memories=True)
    h.m.d.comb += unit.port_enable.eq(1)
    collects = [Packets(h, f"collect_{port}", unit.collect_in[port], 0) for port in ports]
    trees = [Tree.any(h, port, degree=p.degree, depth_limit=p.depth_limit) for port in ports]
    mark, sum_format = Mark(h, collects), wire.sum_format(p.partial_bits)
    for port in entrances:
        asks, slot, may_ask = collects[port], Const(0), Const(1)
        if port == LINK:
            slot, may_ask = _free_slot(h, unit, asks, jobs)
        under_way = Signal(range(jobs + 1), name=f"under_way_{port}")
        h.m.d.sync += under_way.eq(under_way + asks.opens - (unit.out[port].valid & endless))
        token = token_of(mark.offered[port], h.free(f"batch_{port}"))
        fields = {"cell": slot, "length": p.chunk_flits, "token": token}
        asks.send(
            trees[port].header(format=sum_format, **fields), when=may_ask & (under_way < jobs)
        )
    reads = named(h.m, "reads", any_of([station_reads, *sender_reads]))
    summed = Cat(_answer(h, unit, p, port, reads.word_select(port, cells)) for port in ports)

    missing, owed = Signal(p.ports, name="missing"), Signal(p.ports, name="owed")
    leaves = named(h.m, "leaves", Cat(out.valid & tag_of(out.p.data, 1) for out in unit.out))
    h.m.d.sync += [
        missing.eq(missing & ~summed | mark.of([tree.targets for tree in trees])),
        owed.eq(owed & ~leaves | mark.of([Const(1 << port) for port in ports])),
    ]
    h.claim("operands_before_the_sum", missing == 0, when=leaves.any())
    h.claim("operands_summed_once_for_the_parent", (leaves & ~owed) == 0)
    if jobs == 1:
        h.goal(leaves.any() & h.ever("had_every_operand", missing.all()))
    else:  # within the solver's reach, only a job of one operand passes right through
        h.goal(leaves.any() & h.ever("started_a_sum", station_reads.any()))
    return h
