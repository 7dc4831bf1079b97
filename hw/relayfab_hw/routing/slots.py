"""The token in hand: who holds each of its experts, and which holder the tree reaches first."""

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import any_of, delayed, named, read, total
from relayfab_hw.relay.parts.header import get
from relayfab_hw.routing.parts.sizes import Sizes
from relayfab_hw.routing.parts.steps import staged
from relayfab_hw.routing.parts.tables import index_of, loaded
from relayfab_hw.routing.ports import TABLE_WRITE, ids_layout
from relayfab_hw.unit import Unit
from relayfab_model.spec import tree_builder as spec
from relayfab_model.spec import tree_rule, wire
from relayfab_model.spec.tree_builder import EMPTY_SLOT, Table

_ID_BITS = wire.PAIR_EXPERT.bits


class Slots(Unit):
    """`look_up` and `choose` each take a cycle a slot, and are `busy` from the cycle after.

    After `look_up`, `wanted` has every holder, and `needed` each that is an expert's only one.
    `part` is what node `asked` expected of the token, a cycle later. `restart` makes every expert
    missing; two cycles after a node is `reached`, `goals` has the holders of those that still are.
    After `choose`, `replicas` has the one that serves each slot.
    """

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        nodes, ids = sizes.most.nodes, ids_layout(sizes.most.max_pairs)
        super().__init__(
            {
                "table": In(TABLE_WRITE),
                "settings": In(sizes.settings),
                "busy": Out(1),
                "look_up": In(1),
                "experts": In(ids),
                "unknown": Out(1),
                "pairs": Out(wire.PAIRS.bits),
                "wanted": Out(nodes),
                "needed": Out(nodes),
                "asked": In(sizes.node),
                "part": Out(spec.EXPERT_PART.bits),
                "restart": In(1),
                "reach": In(1),
                "reached": In(sizes.node),
                "goals": Out(nodes),
                "delivers": Out(nodes),
                "choose": In(1),
                "replicas": Out(ids),
            }
        )

    def build(self, m: Module) -> None:
        sizes, slots = self._sizes, range(self._sizes.most.max_pairs)
        holders = [Signal(sizes.most.nodes, name=f"holders_{slot}") for slot in slots]
        records = [Signal(spec.DATA_BITS, name=f"record_{slot}") for slot in slots]
        servers = [Signal(sizes.node, name=f"server_{slot}") for slot in slots]
        looking = self._look_up(m, holders, records)
        self._serve(m, holders, servers)
        m.d.comb += self.busy.eq(looking | self._choose(m, holders, records, servers))
        parts = [
            staged(m, f"part_{slot}", Mux(mask.bit_select(self.asked, 1), _part(record), 0))
            for slot, mask, record in zip(slots, holders, records, strict=True)
        ]
        m.d.comb += self.part.eq(_largest(m, "part", parts))

    def _look_up(self, m: Module, holders: list[Signal], records: list[Signal]) -> Value:
        most, write = self._sizes.most, self.table
        ids = Signal(_ID_BITS * most.max_pairs)
        left = Signal(range(most.max_pairs + 1))
        expert, reading = ids[:_ID_BITS], left.any()
        word, row = (
            index_of(write)[: spec.HOLDER_WORD_BITS],
            index_of(write)[spec.HOLDER_WORD_BITS :],
        )
        memories = [
            loaded(
                m,
                write,
                Table.HOLDERS,
                depth=most.experts,
                bits=min(spec.DATA_BITS, most.nodes - each * spec.DATA_BITS),
                row=row,
                when=word == each,
                name=f"holders_{each}",
            )
            for each in range(most.holder_words)
        ]
        memories.append(loaded(m, write, Table.EXPERT, depth=most.experts, bits=spec.DATA_BITS))
        *words, record = (read(m, each, expert, when=reading) for each in memories)
        arrived = delayed(m, "arrived", reading, 1)
        known = staged(m, "known", expert < self.settings.experts)
        mask = named(m, "mask", Mux(known, Cat(words), 0))
        m.d.comb += self.unknown.eq(
            reading & (expert >= self.settings.experts) & (expert != EMPTY_SLOT)
        )
        with m.If(reading):
            m.d.sync += [ids.eq(ids[_ID_BITS:]), left.eq(left - 1)]
        with m.If(arrived):
            for registers, newest in ((holders, mask), (records, Mux(known, record, 0))):
                m.d.sync += Cat(registers).eq(Cat(*registers[1:], newest))
            m.d.sync += [self.wanted.eq(self.wanted | mask), self.pairs.eq(self.pairs + mask.any())]
            with m.If(known & (_part(record) == tree_rule.TOKEN)):
                m.d.sync += self.needed.eq(self.needed | mask)
        with m.If(self.look_up):
            m.d.sync += [ids.eq(self.experts), left.eq(most.max_pairs)]
            m.d.sync += Cat(self.wanted, self.needed, self.pairs).eq(0)
        return reading | arrived

    def _serve(self, m: Module, holders: list[Signal], servers: list[Signal]) -> None:
        missing = Signal(len(holders))
        held = Cat(mask.bit_select(self.reached, 1) for mask in holders)
        served = named(m, "served", Mux(self.reach, missing & held, 0))
        m.d.sync += [
            missing.eq(missing & ~served),
            self.goals.eq(any_of(Mux(*each, 0) for each in zip(missing, holders, strict=True))),
        ]
        for server, now in zip(servers, served, strict=True):
            with m.If(now):
                m.d.sync += server.eq(self.reached)
        with m.If(served.any()):
            m.d.sync += self.delivers.eq(self.delivers | 1 << self.reached)
        with m.If(self.restart):
            m.d.sync += [missing.eq(-1), self.delivers.eq(0)]

    def _choose(
        self, m: Module, holders: list[Signal], records: list[Signal], servers: list[Signal]
    ) -> Value:
        """A holder's row is its expert's first, plus the holders below it."""
        most = self._sizes.most
        choosing = Signal()
        slot = Signal(range(max(2, most.max_pairs)))
        with m.If(choosing):
            m.d.sync += [slot.eq(slot + 1), choosing.eq(slot != most.max_pairs - 1)]
        with m.If(self.choose):
            m.d.sync += [slot.eq(0), choosing.eq(1)]
        mask, record, server = (
            named(m, f"chosen_{name}", Array(each)[slot])
            for name, each in (("mask", holders), ("record", records), ("server", servers))
        )
        below = staged(m, "below", mask & ~(Const(-1, most.nodes) << server)[: most.nodes])
        row = staged(m, "row", staged(m, "first", get(record, spec.EXPERT_FIRST)) + total(below))
        stages = [choosing]
        for name in ("counting", "reading", "found"):
            stages.append(delayed(m, name, stages[-1], 1))
        replicas = loaded(m, self.table, Table.REPLICA, depth=most.replicas, bits=_ID_BITS)
        found = read(m, replicas, row, when=stages[-2])
        replica = Mux(delayed(m, "filled", mask.any(), len(stages) - 1), found, EMPTY_SLOT)
        with m.If(stages[-1]):
            m.d.sync += self.replicas.eq(Cat(self.replicas.as_value()[_ID_BITS:], replica))
        return any_of(stages)


def _part(record: Value) -> Value:
    return get(record, spec.EXPERT_PART)


def _largest(m: Module, name: str, values: list[Signal]) -> Value:
    if len(values) == 1:
        return values[0]
    low, high = (_largest(m, f"{name}_{half}", values[half::2]) for half in range(2))
    return named(m, f"{name}_largest", Mux(low > high, low, high))
