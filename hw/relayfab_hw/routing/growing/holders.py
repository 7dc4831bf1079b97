"""Turns a token's expert ids into the nodes that hold them."""

from amaranth import Cat, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import lowest_alone, named, one_hot_mux
from relayfab_hw.relay.parts.header import get
from relayfab_hw.routing.parts.sizes import Sizes
from relayfab_hw.routing.parts.stepping import SteppedUnit, Stepper
from relayfab_hw.routing.parts.tables import load_register, loaded
from relayfab_hw.routing.ports import TABLE_WRITE, ids_layout
from relayfab_model.spec import tree_builder as spec
from relayfab_model.spec import wire
from relayfab_model.spec.tree_builder import Setting, Table


class Holders(SteppedUnit):
    """Looks up a slot a cycle, and then gives a `holder` a cycle.

    A token without experts gives one holder, of no slot.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(
            sizes,
            {
                "table": In(TABLE_WRITE),
                "token": In(stream.Signature(ids_layout(sizes.most.max_pairs))),
                "holder": Out(stream.Signature(sizes.holder)),
                "unknown": Out(1),
            },
        )

    def build_step(self, m: Stepper) -> None:
        sizes, most, holder = self._sizes, self._sizes.most, self.holder
        span = data.StructLayout({"first": sizes.row, "others": sizes.node})
        spans = [Signal(span, name=f"span_{n}", reset_less=True) for n in range(most.max_pairs)]
        left = Signal(most.max_pairs)
        looked_up = self._look_up(m, spans, left)

        others = Signal(sizes.node)
        is_walking = Signal()
        steps = named(m, "steps", is_walking & (~holder.valid | holder.ready))
        is_first = named(m, "is_first", others == 0)
        slot = lowest_alone(m, "slot", left)
        own = span(m.cut("own", one_hot_mux(slot, [each.as_value() for each in spans])))
        row = m.cut("row", Mux(is_first, own.first, holder.p.row + 1)[: sizes.row])
        still = m.cut("still", Mux(is_first, own.others, others - 1)[: sizes.node])
        later = named(m, "later", Mux(is_first, left & ~slot, left))
        is_last = named(m, "is_last", (still == 0) & (later == 0))
        nodes = loaded(m.always, self.table, Table.HOLDER, depth=most.replicas, bits=sizes.node)
        node = Mux(holder.p.slot.any(), m.read(nodes, row, when=steps), 0)
        m.d.comb += holder.p.node.eq(m.cut("node", node))
        with m.If(looked_up):
            m.d.sync += is_walking.eq(1)
        with m.If(holder.valid & holder.ready):
            m.d.sync += holder.valid.eq(0)
        with m.If(steps):
            m.d.sync += [others.eq(still), left.eq(later), is_walking.eq(~is_last)]
            m.d.sync += [holder.valid.eq(1), holder.p.row.eq(row), holder.p.last.eq(is_last)]
            m.d.sync += holder.p.first.eq(is_first)
            with m.If(is_first):
                m.d.sync += holder.p.slot.eq(slot)

        is_busy = Signal()
        m.d.comb += self.token.ready.eq(~is_busy)
        with m.If(self.token.valid & ~is_busy):
            m.d.sync += is_busy.eq(1)
        with m.If(holder.valid & holder.ready & holder.p.last):
            m.d.sync += is_busy.eq(0)

    def _look_up(self, m: Stepper, spans: list[data.View], found: Signal) -> Signal:
        """Returns a pulse, as the last slot's span is stored."""
        most, token = self._sizes.most, self.token
        experts = Signal(most.experts.bit_length())
        load_register(m.always, self.table, Table.SETTING, Setting.EXPERTS, experts)
        ids = Signal(len(token.payload.as_value()), reset_less=True)
        asking, answered = Signal(most.max_pairs), Signal(most.max_pairs)
        expert = ids[: wire.PAIR_EXPERT.bits]
        m.d.sync += [asking.eq(asking << 1), answered.eq(asking), ids.eq(ids[len(expert) :])]
        with m.If(token.valid & token.ready):
            m.d.sync += [asking.eq(1), ids.eq(token.payload)]

        is_used, is_listed = Signal(), Signal()
        m.d.sync += [is_used.eq(expert != spec.EMPTY_SLOT), is_listed.eq(expert < experts)]
        table = loaded(m.always, self.table, Table.EXPERT, depth=most.experts, bits=spec.DATA_BITS)
        word = m.cut("word", m.read(table, expert, when=asking.any()))
        holders = get(word, spec.EXPERT_HOLDERS)
        is_held = named(m, "is_held", is_listed & holders.any())
        first = get(word, spec.EXPERT_FIRST)[: self._sizes.row]
        span = named(m, "span", Cat(first, holders - 1))
        m.d.comb += self.unknown.eq(answered.any() & is_used & ~is_held)
        for slot, each in enumerate(spans):
            with m.If(answered[slot]):
                m.d.sync += [each.eq(span), found[slot].eq(is_held)]
        return named(m, "looked_up", answered[-1])
