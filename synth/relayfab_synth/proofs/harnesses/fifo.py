"""The queue, against the plain one that stands in for it in other proofs."""

from amaranth import Cat, Module

from relayfab_hw.relay.parts.fifo import Fifo
from relayfab_synth.proofs.harness import Harness
from relayfab_synth.proofs.harnesses.stand_ins import ShiftQueue


def fifo(
    *, bits: int, largest_capacity: int, registered: bool, front_register: bool = False
) -> Harness:
    """`registered` gives even these small ones the form that a large one has."""
    sizes, macro_words = range(1, largest_capacity + 1), 1 if registered else largest_capacity + 1
    units = {
        size: Fifo(bits=bits, capacity=size, macro_words=macro_words, front_register=front_register)
        for size in sizes
    }
    h, turned_over = Harness(*units.values()), []
    for capacity, unit in units.items():
        name, front = f"of_{capacity}", unit.front
        m = h.m.submodules[f"plain_{name}"] = Module()
        plain = ShiftQueue(m, capacity, push=unit.push, item=unit.item, pop=front.ready)
        h.m.d.comb += [
            unit.push.eq(h.free(f"pushes_{name}") & plain.has_room_as(unit)),
            unit.item.eq(h.free(f"item_{name}", bits)),
            front.ready.eq(h.free(f"pops_{name}")),
        ]
        h.claim(f"order_count_{name}", front.valid == plain.valid)
        h.claim(f"order_front_{name}", front.payload == plain.front, when=plain.valid)
        turned_over.append(h.ever(f"filled_{name}", ~plain.has_room) & ~front.valid)
    h.goal(Cat(turned_over).all())
    return h
