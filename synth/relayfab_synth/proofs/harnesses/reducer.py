"""The whole reducer, with its real adders."""

from amaranth import Cat, Mux, Signal

from relayfab_hw.logic import named
from relayfab_hw.relay.combine.reducer import Reducer
from relayfab_synth.proofs.harness import Harness

_SLACK = 6
"""More than the flits that a reducer holds outside its adders."""


def reducer_handshakes(*, chunk_flits: int, adder_latency: int) -> Harness:
    """With any input at all."""
    unit = Reducer(
        flit_bits=32, chunk_flits=chunk_flits, adder_latency=adder_latency, partial_bits=16
    )
    h = Harness(unit)
    h.drive_freely(unit, "operand", "sum")
    h.goal(h.claim_handshake("sum", unit.sum))
    return h


def reducer_operands(*, chunk_flits: int, adder_latency: int, operands: int) -> Harness:
    """One place of one sum is marked: operand k has 2^k of FP32's least step there, and all else
    is zero. Such sums are exact, so each bit of the result is an operand.
    """
    unit = Reducer(
        flit_bits=32, chunk_flits=chunk_flits, adder_latency=adder_latency, partial_bits=32
    )
    h, given, result = Harness(unit), unit.operand, unit.sum
    takes = named(h.m, "takes", given.valid & given.ready)
    gives = named(h.m, "gives", result.valid & result.ready)
    place, left_place = (Signal(range(chunk_flits), name=name) for name in ("place", "left_place"))
    operand = Signal(operands, init=1, name="operand")  # one-hot
    first = named(h.m, "first", operand[0] & (place == 0))

    def throughout(name: str, choice: Signal, chosen_when: Signal) -> Signal:
        held = h.kept(f"{name}_held", choice, takes & chosen_when)
        return named(h.m, name, Mux(chosen_when, choice, held))

    end = throughout("end", h.within("any_end", 0, chunk_flits - 1), first)
    final = throughout("final", h.free("any_final") | operand[-1], place == 0)
    used = Signal(name="mark_used")
    marked = throughout("marked", h.free("any_marked") & ~used, first)
    marked_place = h.constant("marked_place", len(place))
    here = named(h.m, "here", marked & (place == marked_place))
    h.m.d.comb += [
        given.valid.eq(h.free("offers")),
        given.payload.eq(Cat(Mux(here, operand, 0), [0] * (32 - operands), place == end, final)),
        result.ready.eq(h.free("sum_ready")),
    ]
    with h.m.If(takes):
        h.m.d.sync += [used.eq(used | marked), place.eq(Mux(given.p.last, 0, place + 1))]
        with h.m.If(given.p.last):
            h.m.d.sync += operand.eq(Mux(final, 1, operand << 1))
    with h.m.If(gives):
        h.m.d.sync += left_place.eq(Mux(result.p.last, 0, left_place + 1))

    # A flit is due once the final operand's has entered.
    due, ahead = (Signal(range(adder_latency + _SLACK), name=name) for name in ("due", "ahead"))
    enters, awaited = named(h.m, "enters", takes & final), Signal(name="awaited")
    expected = h.kept("expected", (operand << 1) - 1, enters & here)[:operands]
    expected_last = h.kept("expected_last", given.p.last, enters & here)
    its_turn = named(h.m, "its_turn", awaited & (ahead == 0))
    h.m.d.sync += due.eq(due + enters - gives)
    with h.m.If(enters & here):
        h.m.d.sync += [awaited.eq(1), ahead.eq(due - gives)]
    with h.m.Elif(gives & awaited):
        h.m.d.sync += [awaited.eq(~its_turn), ahead.eq(ahead - ~its_turn)]

    h.claim("operands_before_the_sum", due > 0, when=result.valid)
    h.claim("operands_each_once", result.p.data == Mux(its_turn, expected, 0), when=result.valid)
    in_place = (left_place == marked_place) & (result.p.last == expected_last)
    h.claim("operands_in_place", in_place, when=result.valid & its_turn)
    reached = gives & its_turn & expected.all() & (marked_place == chunk_flits - 1)
    if chunk_flits > adder_latency + 1:
        at_once = takes & marked & (place == 0) & ~first & h.kept("just_took", takes)
        reached &= h.ever("followed_at_once", at_once)
    h.goal(reached)
    return h
