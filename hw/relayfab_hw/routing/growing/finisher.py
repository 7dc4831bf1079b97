"""Makes a header of a tree, and finds the replicas that it reaches."""

from amaranth import Cat, Const, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import lowest_alone, named, one_hot_mux, total
from relayfab_hw.relay.parts.header import fixed_fields, get
from relayfab_hw.routing.parts.sizes import Sizes
from relayfab_hw.routing.parts.stepping import SteppedUnit, Stepper
from relayfab_hw.routing.parts.tables import loaded
from relayfab_hw.routing.ports import builder_members
from relayfab_model.spec import tree_builder as spec
from relayfab_model.spec import wire


class Finisher(SteppedUnit):
    """It goes down each slot's holders, one a cycle, to the one that serves the slot.

    `is_large` and `is_stuck` pulse as it takes a token that is to get no tree.
    """

    def __init__(self, sizes: Sizes) -> None:
        outer = builder_members(sizes.most)
        super().__init__(
            sizes,
            {
                **{name: outer[name] for name in ("node", "table", "tree")},
                "tokens": In(sizes.tokens),
                "grown": In(stream.Signature(sizes.grown)),
                "entries": In(sizes.entries),
                "size": In(sizes.nodes),
                "is_large": Out(1),
                "is_stuck": Out(1),
            },
        )

    def build_step(self, m: Stepper) -> None:
        sizes, most, grown, tree = self._sizes, self._sizes.most, self.grown, self.tree
        own, entries, size = (
            Signal.like(each, name=f"kept_{name}", reset_less=True)
            for name, each in (("token", grown.p), ("entries", self.entries), ("size", self.size))
        )
        replicas = Signal.like(tree.p.replicas, reset_less=True)
        left, slot = Signal(most.max_pairs), Signal(most.max_pairs)
        number, row = Signal(sizes.tokens), Signal(sizes.row)
        is_large = named(m, "is_too_large", self.size > most.tree_nodes)
        slots = named(m, "slots", Mux(is_large | grown.p.stuck, 0, grown.p.slots))

        address = Signal(sizes.row)
        holders = loaded(
            m.always, self.table, spec.Table.HOLDER, depth=most.replicas, bits=spec.DATA_BITS
        )
        word = m.cut("word", m.read(holders, address))
        holder = get(word, spec.HOLDER_NODE)[: sizes.node]
        is_found = m.cut("is_found", (slot == 0) | (holder == one_hot_mux(slot, own.nodes)))
        following = lowest_alone(m, "following", left)
        m.d.comb += address.eq(Mux(is_found, one_hot_mux(following, own.rows), row + 1))
        m.d.sync += row.eq(address)

        is_last = m.cut("is_last", number + 1 == self.tokens)
        with m.FSM() as steps:
            with m.State("FREE"), m.If(grown.valid):
                m.d.comb += [self.is_large.eq(is_large), self.is_stuck.eq(grown.p.stuck)]
                m.d.sync += [own.eq(grown.p), own.slots.eq(slots), left.eq(slots)]
                m.d.sync += [entries.eq(self.entries), size.eq(self.size), replicas.eq(-1)]
                m.go_to("FIND")
            with m.State("FIND"), m.If(is_found):
                m.d.sync += [slot.eq(following), left.eq(left & ~following)]
                for is_own, replica in zip(slot, replicas, strict=True):
                    with m.If(is_own):
                        m.d.sync += replica.eq(get(word, spec.HOLDER_REPLICA))
                with m.If(left == 0):
                    m.go_to("OFFER")
            with m.State("OFFER"), m.If(tree.ready):
                m.d.sync += number.eq(Mux(is_last, 0, number + 1))
                m.go_to("FREE")

        has_tree = m.cut("has_tree", own.slots.any())
        fields = fixed_fields(
            Const(0, wire.FIXED_BITS),
            entries=Mux(has_tree, size, 0),
            pairs=total(own.slots),
            source=self.node,
            token=number,
        )
        whole = Cat(fields, Mux(has_tree, entries, 0), replicas, is_last)
        m.d.comb += [
            grown.ready.eq(steps.ongoing("FREE")),
            tree.valid.eq(steps.ongoing("OFFER")),
            tree.payload.eq(Mux(tree.valid, whole, 0)),
        ]
