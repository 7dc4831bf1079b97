"""Gives each token of a batch its header and its pairs, and shares the planned loads."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import select
from relayfab_hw.relay.parts.header import fixed_fields, get, pair_flits_of
from relayfab_hw.routing.gearbox import Gearbox
from relayfab_hw.routing.parts.tables import load_register
from relayfab_hw.routing.ports import pairs_layout, planning_members, rows_stream
from relayfab_hw.routing.tree_builder import TreeBuilder
from relayfab_hw.routing.tree_store import TreeStore
from relayfab_hw.unit import Unit, expose, join
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import RelayParameters
from relayfab_model.spec.rounds import LOAD_BITS
from relayfab_model.spec.tree_builder import EMPTY_SLOT, BuilderParameters, Fault, Setting, Table

CHOSEN = data.StructLayout({"valid": 1, "replica": wire.PAIR_EXPERT.bits})


def sharing_members(relay: RelayParameters) -> dict[str, wiring.Member]:
    """While the load summer is `lent`, `vector` is summed in place of the builder's loads.

    `sum` shows each row of every sum, in the cycle in which it is taken. `chosen` names the replica
    of each pair that is to be dispatched.
    """
    row = data.StructLayout({"valid": 1, "data": relay.degree * LOAD_BITS, "last": 1})
    return {
        "planned": Out(stream.Signature(pairs_layout(relay))),
        "chosen": Out(CHOSEN),
        "lent": In(1),
        "vector": In(rows_stream(relay.degree)),
        "sum": Out(row),
    }


class Planner(Unit):
    def __init__(self, builder: BuilderParameters, relay: RelayParameters) -> None:
        self._builder, self._relay = builder, relay
        super().__init__(planning_members(relay) | sharing_members(relay))

    def build(self, m: Module) -> None:
        builder = m.submodules.builder = TreeBuilder(self._builder)
        store = m.submodules.store = TreeStore(self._builder)
        expose(m, self, builder, ["node", "table"])
        expose(m, self, store, ["node", "token"])
        join(m, store, builder, ["idle"])
        wiring.connect(m, store.batch, builder.batch)
        wiring.connect(m, store.experts, builder.token)
        wiring.connect(m, builder.tree, store.tree)
        self._share_loads(m, builder)
        self._pair(m, store)
        m.d.comb += [store.sending.eq(self.planned.valid), self.idle.eq(store.is_done)]
        was_stray = Signal()
        m.d.sync += was_stray.eq(~self.table.valid & (was_stray | store.stray))
        m.d.comb += self.faults.eq(builder.faults | Mux(was_stray, int(Fault.BAD_BATCH), 0))

    def _share_loads(self, m: Module, builder: TreeBuilder) -> None:
        row_bits, flit_bits = self._relay.degree * LOAD_BITS, self._relay.flit_bits
        to_flits = m.submodules.to_flits = Gearbox(row_bits, flit_bits)
        to_rows = m.submodules.to_rows = Gearbox(flit_bits, row_bits)
        wiring.connect(m, to_flits.out, wiring.flipped(self.loads_in))
        wiring.connect(m, wiring.flipped(self.loads_out), to_rows.into)
        loads, sums = to_flits.into, to_rows.out
        m.d.comb += [
            loads.valid.eq(self.vector.valid | builder.loads.valid),
            loads.payload.eq(Mux(self.lent, self.vector.payload, builder.loads.payload)),
            self.vector.ready.eq(loads.ready),
            builder.loads.ready.eq(loads.ready),
            builder.sums.valid.eq(sums.valid),
            builder.sums.payload.eq(sums.payload),
            sums.ready.eq(self.lent | builder.sums.ready),
            self.sum.eq(Cat(sums.valid & sums.ready, sums.payload)),
        ]
        load_register(m, self.table, Table.SETTING, Setting.LOAD_PARENT, self.load_parent)
        load_register(m, self.table, Table.SETTING, Setting.LOAD_CHILDREN, self.load_children)

    def _pair(self, m: Module, store: TreeStore) -> None:
        relay, tree, token = self._relay, store.kept, self.planned.p
        slot = Signal(range(max(2, relay.max_pairs)))
        replica = Signal(wire.PAIR_EXPERT.bits)  # that of `slot`, taken from the memory beforehand
        replicas = list(tree.p.replicas)
        m.d.sync += self.chosen.valid.eq(0)
        with m.FSM():
            with m.State("WAIT"), m.If(tree.valid):
                m.d.sync += [token.pairs.eq(0), slot.eq(relay.max_pairs - 1)]
                m.d.sync += replica.eq(replicas[-1])
                m.next = "PAIR"
                with m.If(tree.p.collect):
                    m.next = "HEAD"
            # From the last slot down, so that the empty ones leave no gap.
            with m.State("PAIR"):
                m.d.sync += [slot.eq(slot - 1), self.chosen.replica.eq(replica)]
                m.d.sync += replica.eq(select(slot, [replicas[-1], *replicas[:-1]]))
                with m.If(replica != EMPTY_SLOT):
                    m.d.sync += token.pairs.eq(Cat(replica, tree.p.gates[slot], token.pairs))
                    m.d.sync += self.chosen.valid.eq(1)
                with m.If(slot == 0):
                    m.next = "HEAD"
            with m.State("HEAD"):
                summed, pairs = wire.sum_format(relay.partial_bits), get(tree.p.header, wire.PAIRS)
                kind = Mux(tree.p.collect, summed, self.dispatch_format)
                fields = fixed_fields(tree.p.header, epoch=self.epoch, format=kind)
                m.d.comb += tree.ready.eq(1)
                m.d.sync += [
                    token.header.eq(Cat(fields, tree.p.header[wire.FIXED_BITS :])),
                    token.pair_flits.eq(pair_flits_of(pairs, relay.max_pairs, relay.flit_bits)),
                    token.collect.eq(tree.p.collect),
                ]
                m.next = "OFFER"
            with m.State("OFFER"):
                m.d.comb += self.planned.valid.eq(1)
                with m.If(self.planned.ready):
                    m.next = "WAIT"
