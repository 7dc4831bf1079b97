"""The collector, and the plain one that stands in for it in the combiner's proofs."""

from functools import partial

from amaranth import Cat, Const, Module, Mux, Signal, Value

from relayfab_hw.logic import any_of, lowest_alone, named, one_hot, one_hot_mux, select
from relayfab_hw.relay.combine.collector import Collector
from relayfab_hw.relay.parts.fifo import Fifo
from relayfab_hw.relay.parts.header import fixed_fields, get
from relayfab_model.spec import wire
from relayfab_synth.proofs.harness import Harness
from relayfab_synth.proofs.harnesses.packets import (
    FLIT_BITS,
    LANE,
    LINK,
    Packets,
    Tree,
    token_of,
)
from relayfab_synth.proofs.harnesses.relay import smallest_relay
from relayfab_synth.proofs.harnesses.stand_ins import ShiftQueue, plain_fifo

_PORTS = (LINK, LANE)


def _targets(header: Value) -> Value:
    return header[wire.FIXED_BITS :][: len(_PORTS)]


def _level(header: Value, batches: int) -> Value:
    depth = get(header, wire.DEPTH)
    return depth if batches == 1 else Cat(get(header, wire.BATCH), depth)


def _passed_on(header: Value, port: int, cell: Value) -> Value:
    depth = get(header, wire.DEPTH) + (port == LINK)
    return fixed_fields(header, cell=cell, depth=depth, entries=port == LINK)


def plain_collector(
    h: Harness, m: Module, unit: Collector, *, slots: int, entrances: tuple[int, ...]
) -> None:
    """It does what the `collector` proof claims of the real one, at any times. A COLLECT is fetched
    as it enters, and passed on as it is asked for: the neighbours' delays stand for the pipeline's.
    """
    p, fetched, seeking, reserving = unit._parameters, unit.fetched, unit.seeking, unit.reserving
    jobs = [(port, slot) for port in entrances for slot in range(slots)]
    names = [
        Const(port << len(fetched.packet.cell) | slot, len(seeking.job)) for port, slot in jobs
    ]
    held, unserved = Signal(len(jobs), name="held"), Signal(len(jobs), name="unserved")
    admits = h.free("admits", len(jobs)) & ~held
    named_by_link = get(unit.into[LINK].p.data, wire.CELL)
    offers = Cat(
        unit.into[port].valid & (named_by_link == slot if port == LINK else 1)
        for port, slot in jobs
    )
    enters = lowest_alone(m, "enters", admits & offers)
    entering = [unit.into[port].p.data for port, _ in jobs]
    headers = [h.kept(f"header_{n}", flit, enters[n]) for n, flit in enumerate(entering)]
    seeks = lowest_alone(m, "seeks", h.free("any_seeks", len(jobs)) & unserved)
    sought = named(m, "sought", one_hot_mux(seeks, headers))
    served = named(m, "served", (seeking.targets & (~unit.has_cell | reserving.targets)) == 0)
    m.d.comb += [
        unit.valid.eq(enters.any()),
        fetched.packet.eq(one_hot_mux(enters, names)),
        fetched.header.eq(one_hot_mux(enters, entering)),
        seeking.targets.eq(_targets(sought)),
        seeking.job.eq(one_hot_mux(seeks, names)),
        seeking.level.eq(_level(sought, p.batches)),
        seeking.length.eq(get(sought, wire.LENGTH)),
    ]
    ended = named(m, "ended", Cat(unit.ended[port][slot] for port, slot in jobs))
    m.d.sync += [
        held.eq(held & ~ended | enters),
        unserved.eq(unserved & ~Mux(served, seeks, 0) | enters),
        reserving.eq(Mux(served, seeking, 0)),
    ]
    h.claim("overflow_jobs_end_once", (ended & (~held | unserved)) == 0)
    for port, ask, out in zip(_PORTS, unit.ask, unit.out, strict=True):
        asker = named(m, f"asker_{port}", Cat(ask.p.job == name for name in names) & held)
        h.claim(f"overflow_job_outlasts_its_ask_{port}", asker.any(), when=ask.valid)
        m.d.comb += [
            unit.into[port].ready.eq(
                any_of(enters[n] for n, job in enumerate(jobs) if job[0] == port)
            ),
            ask.ready.eq(out.ready),
            out.valid.eq(ask.valid),
            out.p.data.eq(_passed_on(one_hot_mux(asker, headers), port, ask.p.cell)),
            out.p.last.eq(1),
        ]


def _ask(h: Harness, unit: Collector, port: int, headers: list[Value]) -> Value:
    """A port that names any cell for each job. Returns the jobs whose headers it has yet to get."""
    reserving, ask, out = unit.reserving, unit.ask[port], unit.out[port]
    item = Cat(h.free(f"any_cell_{port}"), reserving.job[-1])
    m = h.m.submodules[f"asks_{port}"] = Module()
    asks = ShiftQueue(m, len(headers), push=reserving.targets[port], item=item, pop=ask.ready)
    got, owed = Packets(h, f"out_{port}", out, 0), Signal(len(headers), name=f"owed_{port}")
    got.take()
    h.m.d.comb += [
        ask.valid.eq(asks.valid),
        ask.p.cell.eq(asks.front[0]),
        ask.p.job[-1].eq(asks.front[1]),
    ]
    cell, job = h.kept(f"taken_{port}", asks.front, ask.ready)
    under_way = h.kept(f"under_way_{port}", ask.ready, ask.ready | got.opens)
    joins = one_hot(reserving.targets[port], reserving.job[-1], len(owed))
    h.m.d.sync += owed.eq(owed & ~one_hot(got.opens, job, len(owed)) | joins)
    right = out.p.data[: wire.FIXED_BITS] == _passed_on(select(job, headers), port, cell)
    h.claim(f"order_asks_one_at_a_time_{port}", ask.valid & ~under_way, when=ask.ready)
    h.claim(f"order_names_the_cell_once_{port}", under_way & right, when=out.valid)
    return owed


def collector(*, depth_limit: int) -> Harness:
    """Two batches. The link and the lane each have one job at a time, of any depth and batch. A
    port has a cell at any time, and a job ends at any time after its headers have left.
    """
    p = smallest_relay(flit_bits=FLIT_BITS, depth_limit=depth_limit)
    unit = Collector(p)
    h = Harness(unit, stand_ins={Fifo: partial(plain_fifo, most=2)}, zeroed_memories=True)
    fetched, seeking, reserving = unit.fetched, unit.seeking, unit.reserving
    h.drive_freely(unit, "has_cell")
    h.m.d.comb += unit.port_enable.eq(1)
    collects = [Packets(h, f"collect_{port}", unit.into[port], 0) for port in _PORTS]
    headers: list[Value] = [
        h.kept(f"header_{port}", unit.into[port].p.data, collects[port].opens) for port in _PORTS
    ]
    owed, done = any_of(_ask(h, unit, port, headers) for port in _PORTS), []
    for port, sent, header in zip(_PORTS, collects, headers, strict=True):
        state = Signal(4, init=1, name=f"state_{port}")  # one-hot
        idle, entered, seen, reserved = state
        tree = Tree.any(h, port, degree=1, depth_limit=depth_limit)
        token = token_of(Const(port), h.free(f"batch_{port}"))
        sent.send(
            tree.header(format=wire.sum_format(p.partial_bits), length=1, token=token), when=idle
        )
        name = port << len(fetched.packet.cell)
        fetches = unit.valid & (fetched.packet.buffer == port)
        reserves = reserving.targets.any() & (reserving.job[-1] == port)
        ends = named(h.m, f"ends_{port}", reserved & ~owed[port] & h.free(f"may_end_{port}"))
        h.m.d.comb += unit.ended[port].eq(ends)
        with h.m.If(sent.opens | fetches | reserves | ends):
            h.m.d.sync += state.eq(state.rotate_left(1))
        as_sent = (fetched.packet.as_value() == name) & (fetched.header == header)
        h.claim(f"order_fetched_once_{port}", entered & as_sent, when=fetches)
        whole = (reserving.targets == _targets(header)) & (reserving.length == 1)
        h.claim(f"credits_taken_once_{port}", seen & whole & (reserving.job == name), when=reserves)
        its_own = reserving.level == _level(header, p.batches)
        h.claim(f"credits_of_own_depth_and_batch_{port}", its_own, when=reserves)
        done.append(h.ever(f"ended_{port}", ends & get(header, wire.BATCH)))

    offered = h.kept("offered", unit.has_cell & ~reserving.targets)
    as_sought = reserving.level == h.kept("sought", seeking.level)
    on_offer = ((reserving.targets & ~offered) == 0) & as_sought
    h.claim("credits_taken_only_if_offered", on_offer, when=reserving.targets.any())
    h.goal(Cat(done).all() & h.ever("retried", (seeking.targets & ~unit.has_cell).any()))
    return h
