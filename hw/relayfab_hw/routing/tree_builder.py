"""The tree builder: a token's expert ids in, its header out, as the model's `baton` gives it."""

from amaranth import Cat, Const, Module, Mux, Signal, Value

from relayfab_hw.logic import any_of, named
from relayfab_hw.relay.parts.header import fixed_fields
from relayfab_hw.routing.balance.balance import Balance
from relayfab_hw.routing.parts.sizes import Sizes
from relayfab_hw.routing.parts.tables import load_settings
from relayfab_hw.routing.ports import TABLE_WRITE, builder_members
from relayfab_hw.routing.search.preorder import Preorder
from relayfab_hw.routing.search.search import Search
from relayfab_hw.routing.slots import Slots
from relayfab_hw.unit import Unit, join
from relayfab_model.spec import wire
from relayfab_model.spec.tree_builder import BuilderParameters, Fault


class TreeBuilder(Unit):
    """A batch comes twice on `token`: to be counted, and then for a `tree` each.

    It has one token in hand, and takes the next once that one's tree is taken.
    """

    def __init__(self, parameters: BuilderParameters) -> None:
        self._sizes = Sizes(parameters)
        super().__init__(builder_members(parameters))

    def build(self, m: Module) -> None:
        sizes, token, tree = self._sizes, self.token, self.tree
        slots = m.submodules.slots = Slots(sizes)
        balance = m.submodules.balance = Balance(sizes)
        search = m.submodules.search = Search(sizes)
        preorder = m.submodules.preorder = Preorder(sizes)
        self._join(m, slots, balance, search, preorder)

        number = Signal(sizes.tokens)
        is_counted = Signal()
        is_last, is_large = tree.p.last, preorder.size > sizes.most.tree_nodes
        is_done = named(m, "is_done", ~any_of(u.busy for u in (slots, balance, search, preorder)))
        with m.FSM() as steps:
            with m.State("TAKE"), m.If(token.valid):
                m.d.comb += [slots.look_up.eq(1), balance.clear.eq(self.idle)]
                m.d.sync += is_last.eq(token.p.last)
                m.next = "LOOK_UP"
            with m.State("LOOK_UP"), m.If(is_done):
                m.d.comb += [balance.count.eq(~is_counted), balance.price.eq(is_counted)]
                m.next = "COUNT"
                with m.If(is_counted):
                    m.next = "PRICE"
            with m.State("COUNT"), m.If(is_done):
                m.d.sync += [number.eq(number + 1), balance.batch.eq(number + 1)]
                m.next = "TAKE"
                with m.If(is_last):
                    m.d.comb += balance.forecast.eq(1)
                    m.next = "FORECAST"
            with m.State("FORECAST"), m.If(is_done):
                m.d.sync += [number.eq(0), is_counted.eq(1)]
                m.next = "TAKE"
            with m.State("PRICE"), m.If(is_done):
                m.d.comb += search.start.eq(1)
                m.next = "SEARCH"
            with m.State("SEARCH"), m.If(is_done):
                m.d.comb += [each.eq(1) for each in (preorder.start, slots.choose, balance.revise)]
                m.next = "LIST"
            with m.State("LIST"), m.If(is_done):
                m.next = "OFFER"
            with m.State("OFFER"), m.If(tree.ready):
                m.d.comb += balance.next_token.eq(1)
                m.d.sync += [number.eq(Mux(is_last, 0, number + 1)), is_counted.eq(~is_last)]
                m.next = "TAKE"

        has_tree = named(m, "has_tree", slots.pairs.any() & ~search.is_stuck & ~is_large)
        fields = fixed_fields(
            Const(0, wire.FIXED_BITS),
            entries=Mux(has_tree, preorder.size, 0),
            pairs=Mux(has_tree, slots.pairs, 0),
            source=self.node,
            token=number,
        )
        m.d.comb += [
            token.ready.eq(steps.ongoing("TAKE")),
            self.idle.eq(token.ready & ~is_counted & (number == 0)),
            tree.valid.eq(steps.ongoing("OFFER")),
            tree.p.header.eq(Cat(fields, Mux(has_tree, preorder.entries, 0))),
            tree.p.replicas.eq(Mux(has_tree, slots.replicas, -1)),
        ]
        is_too_long = steps.ongoing("COUNT") & (number == sizes.most.max_tokens)
        is_uneven = tree.valid & (is_last != (number + 1 == balance.batch))
        self._note(
            m,
            {
                Fault.UNKNOWN_EXPERT: slots.unknown,
                Fault.LARGE_TREE: tree.valid & is_large,
                Fault.NO_PATH: tree.valid & search.is_stuck,
                Fault.BATCH_LENGTH: is_too_long | is_uneven,
            },
        )

    def _join(
        self, m: Module, slots: Slots, balance: Balance, search: Search, preorder: Preorder
    ) -> None:
        write = Signal(TABLE_WRITE)
        settings = Signal(self._sizes.settings)
        m.d.sync += write.eq(self.table)
        load_settings(m, write, settings)
        m.d.comb += [unit.table.eq(write) for unit in (slots, balance, search)]
        m.d.comb += [unit.settings.eq(settings) for unit in (slots, balance, search, preorder)]
        m.d.comb += slots.experts.eq(self.token.p.experts)
        join(m, slots, balance, ["asked"])
        join(m, slots, search, ["restart", "reach", "reached"])
        join(m, balance, slots, ["wanted", "needed", "delivers", "part"])
        join(m, balance, preorder, ["crossed"])
        join(m, search, slots, ["goals"])
        join(m, search, balance, ["quotes"])
        join(m, preorder, slots, ["delivers"])
        join(m, preorder, search, ["restart", "joined"])

    def _note(self, m: Module, faults: dict[Fault, Value]) -> None:
        seen = any_of(Mux(now, int(fault), 0) for fault, now in faults.items())
        m.d.sync += self.faults.eq(Mux(self.table.valid, 0, self.faults | seen))
