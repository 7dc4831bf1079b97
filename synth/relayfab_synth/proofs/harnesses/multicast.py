"""The whole multicast unit, between neighbours that keep the protocol and may stall for ever."""

from functools import partial

from amaranth import Cat, Module, Signal, Value

from relayfab_hw.logic import any_of, named, one_hot
from relayfab_hw.relay.dispatch.multicast import Multicast
from relayfab_hw.relay.parts.depth_queues import DepthQueues
from relayfab_hw.relay.parts.fifo import Fifo
from relayfab_hw.relay.parts.header import get
from relayfab_hw.relay.parts.sender import Sender
from relayfab_model.spec import wire
from relayfab_synth.proofs.harness import Harness, StandIns
from relayfab_synth.proofs.harnesses.memories import MEMORY_LATENCY
from relayfab_synth.proofs.harnesses.outlines import claim_ready, outlined
from relayfab_synth.proofs.harnesses.packets import (
    FLIT_BITS,
    LANE,
    LINK,
    Mark,
    Packets,
    Tree,
    tag_of,
)
from relayfab_synth.proofs.harnesses.stand_ins import plain_depth_queues, plain_fifo


def _lend(h: Harness, unit: Multicast, port: int, sent: Packets, cells: int) -> tuple[Value, Value]:
    """The sender at a link's far end: (the cell that it would name, those that it has used)."""
    cell, lent = h.within(f"cell_{port}", 0, cells - 1), Signal(cells, name=f"lent_{port}")
    credit = unit.credit_out[port]
    returned = one_hot(credit.valid, credit.cell, cells)
    h.m.d.sync += lent.eq(lent & ~returned | one_hot(sent.opens, cell, cells))
    owed = lent.bit_select(credit.cell, 1)
    h.claim(f"credits_returned_once_{port}", owed, when=credit.valid)
    return cell, lent


def _store(h: Harness, unit: Multicast, port: int, got: Packets, cells: int) -> Value:
    """The buffer at the far end of a link: its cells that are in use."""
    cell, held = get(unit.out[port].p.data, wire.CELL), Signal(cells, name=f"far_held_{port}")
    freed, credit = h.within(f"freed_{port}", 0, cells - 1), unit.credit_in[port]
    h.m.d.comb += [
        credit.valid.eq(h.free(f"frees_{port}") & held.bit_select(freed, 1)),
        credit.cell.eq(freed),
    ]
    returned = one_hot(credit.valid, freed, cells)
    h.m.d.sync += held.eq(held & ~returned | one_hot(got.opens, cell, cells))
    h.claim(f"overflow_far_cell_{port}", (~held).bit_select(cell, 1), when=got.opens)
    return held


def multicast(
    *,
    cells: int,
    cell_flits: int,
    depth_limit: int,
    entrances: tuple[int, ...],
    patience_cycles: int | None = None,
    control_only: bool = False,
) -> Harness:
    """One link, which is port 0, and one lane. Chunks come by `entrances`.

    With `control_only`, each sender is an outline, so only headers leave. With `patience_cycles`,
    a unit whose ports have been still for so long must owe nothing.
    """
    unit = Multicast(
        wire.HeaderShape(flit_bits=FLIT_BITS, degree=1, tree_nodes=2),
        lanes=1,
        cells=cells,
        cell_flits=cell_flits,
        depth_limit=depth_limit,
        banks=1,
        memory_latency=MEMORY_LATENCY,
    )
    ports = range(2)
    spent = [Signal(cells, name=f"link_cell_spent_{port}") for port in ports]
    unwatched = iter(spent)

    def watched_sender(h: Harness, m: Module, sender: Sender) -> None:
        if control_only:
            outlined(h, m, sender)
        else:
            sender.build(m)
            claim_ready(h, sender)
        offer = sender.spent
        here = offer.valid & offer.ready & (offer.p.buffer == LINK)
        m.d.comb += next(unwatched).eq(one_hot(here, offer.p.cell, cells))

    stand_ins: StandIns = {
        Fifo: plain_fifo,
        DepthQueues: partial(plain_depth_queues, most=cells * len(entrances)),
        Sender: watched_sender,
    }
    h = Harness(unit, stand_ins=stand_ins, zeroed_memories=True)
    h.m.d.comb += unit.port_enable.eq(1)
    into = [Packets(h, f"into_{port}", unit.into[port], cell_flits) for port in ports]
    out = [
        Packets(h, f"out_{port}", unit.out[port], 0 if control_only else cell_flits)
        for port in ports
    ]
    trees = [Tree.any(h, port, degree=1, depth_limit=depth_limit) for port in ports]
    lengths = [h.within(f"length_{port}", 1, cell_flits) for port in ports]
    mark, far = Mark(h, into), _store(h, unit, LINK, out[LINK], cells)
    cell, lent = _lend(h, unit, LINK, into[LINK], cells)
    for port in entrances:
        first = trees[port].header(
            cell=cell if port == LINK else 0, length=lengths[port], token=mark.offered[port]
        )
        has_credit = ~lent.bit_select(cell, 1) if port == LINK else 1
        into[port].send(first, when=has_credit, tag=Cat(into[port].marked, into[port].index))

    owed = Signal(len(ports), name="owed")  # the targets that have yet to see the marked header
    length = h.kept("marked_length", mark.of(lengths), mark.falls)
    copies = Cat(got.opens & tag_of(unit.out[port].p.data, 1) for port, got in enumerate(out))
    h.m.d.sync += owed.eq(owed & ~copies | mark.of([tree.targets for tree in trees]))
    h.claim("order_once_to_each_target", (copies & ~owed) == 0)
    credit, marked_cell = unit.credit_out[LINK], Signal(cells, name="marked_cell")
    returned = one_hot(credit.valid, credit.cell, cells)
    unread = Signal(len(ports), name="unread")  # those that have yet to read it, if from the link
    read = Cat((each & marked_cell).any() for each in spent)
    h.m.d.sync += [
        marked_cell.eq(marked_cell & ~returned | mark.of([1 << cell, 0])),
        unread.eq(unread & ~read | mark.of([trees[LINK].targets, 0])),
    ]
    h.claim("credits_after_the_last_copy", unread == 0, when=(returned & marked_cell).any())
    for port, got in enumerate(out):
        if control_only:
            h.m.d.comb += unit.out[port].ready.eq(1)
        else:
            got.take()
            got.claim_flits_in_order(length)

    widest = 0b11 if LANE in entrances or depth_limit > 1 else 0b10
    ended = Cat(
        h.ever(f"ended_{port}", copies[port] if control_only else got.ends & got.marked)
        for port, got in enumerate(out)
    )
    goal = (ended == widest) & (length == cell_flits)
    if LINK in entrances:
        goal &= h.ever("credited", credit.valid)
    if patience_cycles:
        stirring = any_of(each.valid for each in (*unit.into, *unit.out, *unit.credit_in))
        still = ~stirring & ~any_of(sent.in_body for sent in into)
        settled = named(h.m, "settled", h.lasted("still", still, patience_cycles))
        depth = h.kept("marked_depth", mark.of([tree.depth for tree in trees]), mark.falls)
        no_cell = far.bit_select(depth, 1) & far[depth_limit:].all()
        h.claim("credits_all_returned", lent == 0, when=settled & (far == 0))
        h.claim("credits_all_usable", ~owed[LINK] | no_cell, when=settled)
        h.claim("order_reaches_the_host", ~owed[LANE], when=settled)
        h.claim("order_no_copy_stops_short", ~any_of(got.in_body for got in out), when=settled)
        goal &= settled & (far == 0)
    h.goal(goal)
    return h
