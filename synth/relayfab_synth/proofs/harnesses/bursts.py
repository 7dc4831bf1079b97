"""The cutter of bursts: the order of commands at a small size, and their bursts at full size."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data

from relayfab_hw.dma.masters.bursts import Bursts
from relayfab_hw.logic import any_of, named, stepped
from relayfab_hw.relay.parts.fifo import Fifo
from relayfab_synth.proofs.harness import Harness

_PAGE_BYTES, _MOST_BEATS = 4096, 256


def _claim_cut(
    h: Harness, burst: data.View, address: Value, left: Value, *, data_bits: int, when: Value
) -> None:
    """The burst is a legal start of the `left` beats from `address`."""
    beats, page_beats = burst.more + 1, 8 * _PAGE_BYTES // data_bits
    in_page = burst.address[: page_beats.bit_length() - 1]
    h.claim("bursts_in_a_page", in_page + beats <= page_beats, when=when)
    h.claim("bursts_leave_no_gap", burst.address == address, when=when)
    h.claim("bursts_cover", Mux(burst.ends, beats == left, beats < left), when=when)


def bursts(*, data_bits: int, address_bits: int, beats_bits: int) -> Harness:
    """Two clients. A mark says whose a command is, and whether it is the marked one."""
    unit = Bursts(address_bits=address_bits, data_bits=data_bits, clients=2)
    h = Harness(unit, zeroed_memories=True)
    m, abort, burst = h.m, h.free("abort"), unit.burst
    unit.also_reset_by(abort)
    h.drive_freely(unit, "burst")
    taken = named(m, "taken", burst.valid & burst.ready)
    is_marked, client = burst.p.mark
    beats = named(m, "beats", burst.p.more + 1)

    address, left = Signal(address_bits, name="due_address"), Signal(beats_bits, name="due_beats")
    following, owner, ahead = Signal(), Signal(), Signal(2)
    with m.If(taken & is_marked):
        m.d.sync += [address.eq(address + beats), left.eq(left - beats)]
        m.d.sync += following.eq(~burst.p.ends)
    with m.If(taken & burst.p.ends & (client == owner) & ahead.any()):
        m.d.sync += ahead.eq(ahead - 1)
    marks, marked_client = h.free("marks"), h.free("marked_client")
    counts = [Signal(2, name=f"commands_{index}") for index in range(2)]
    for index, (command, count) in enumerate(zip(unit.command, counts, strict=True)):
        mark = named(m, f"marks_{index}", marks & ~following & (marked_client == index))
        m.d.comb += [
            command.valid.eq(h.free(f"asks_{index}") & command.p.beats.any()),
            command.p.address.eq(h.free(f"address_{index}", address_bits)),
            command.p.beats.eq(h.free(f"beats_{index}", beats_bits)),
            command.p.mark.eq(mark | index << 1),
        ]
        joins, leaves = command.valid & command.ready, taken & burst.p.ends & (client == index)
        m.d.sync += count.eq(Mux(abort, 0, stepped(count, up=joins, down=leaves)))
        h.claim(f"bursts_asked_for_{index}", count.any(), when=burst.valid & (client == index))
        with m.If(joins & mark):
            m.d.sync += [address.eq(command.p.address), left.eq(command.p.beats)]
            m.d.sync += [following.eq(1), owner.eq(index), ahead.eq(count - leaves)]
    with m.If(abort):
        m.d.sync += following.eq(0)

    is_due = following & (client == owner) & (ahead == 0)
    h.claim("bursts_in_order", is_marked == is_due, when=burst.valid)
    _claim_cut(h, burst.p, address, left, data_bits=data_bits, when=burst.valid & is_marked)
    midway = h.kept("midway", ~abort & ~burst.p.ends, taken | abort)
    same = burst.p.mark == h.kept("last_mark", burst.p.mark, taken)
    h.claim("bursts_together", same, when=burst.valid & midway)
    h.claim("handshakes_no_wait", ~h.lasted("withheld", Cat(counts).any() & ~burst.valid, 2))
    h.goal(h.ever("aborted", abort & burst.valid) & taken & is_marked & midway & burst.p.ends)
    return h


def burst_sizes(*, data_bits: int, address_bits: int) -> Harness:
    """Each client's queue may show any command, of a beat or more, in any cycle."""
    unit = Bursts(address_bits=address_bits, data_bits=data_bits, clients=3)
    layout, burst = unit.command[0].payload.shape(), unit.burst
    popped = [Signal(layout, name=f"popped_{n}") for n in range(len(unit.command))]
    untapped = iter(popped)

    def any_queue(h: Harness, m: Module, queue: Fifo) -> None:
        front, command = queue.front, layout(h.free(h.numbered("command"), layout.size))
        m.d.comb += [
            front.valid.eq(h.free(h.numbered("waits")) & command.beats.any()),
            front.payload.eq(command),
            next(untapped).eq(Mux(front.valid & front.ready, command, 0)),
        ]

    h = Harness(unit, stand_ins={Fifo: any_queue})
    m, abort = h.m, h.free("abort")
    unit.also_reset_by(abort)
    h.drive_freely(unit, "burst")
    due, beats = Signal(layout), burst.p.more + 1
    taken, busy = named(m, "taken", burst.valid & burst.ready), named(m, "busy", due.beats.any())
    pops = named(m, "pops", Cat(each.beats.any() for each in popped))
    with m.If(abort):
        m.d.sync += due.eq(0)
    with m.Elif(pops.any()):
        m.d.sync += due.eq(any_of(each.as_value() for each in popped))
    with m.Elif(taken):
        m.d.sync += [due.address.eq(due.address + beats), due.beats.eq(due.beats - beats)]
    h.claim("bursts_one_command", ~busy & (pops & pops - 1 == 0), when=pops.any())
    h.claim("bursts_marked", burst.p.mark == due.mark, when=burst.valid)
    _claim_cut(h, burst.p, due.address, due.beats, data_bits=data_bits, when=burst.valid)

    longest = min(_MOST_BEATS, 8 * _PAGE_BYTES // data_bits)
    cut = h.probe(Bursts, "beats", range(longest + 1))
    h.invariant("prompt", ~h.lasted("withheld", busy & ~burst.valid, 1))
    h.invariant("left", h.probe(Bursts, "left", layout) == due)
    h.invariant("beats", cut == beats, when=burst.valid)
    h.goal(h.ever("was_longest", taken & (beats == longest) & ~burst.p.ends) & taken & burst.p.ends)
    return h
