"""The tree builder: a token's expert ids in, its header out, as the model's `baton` gives it."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring

from relayfab_hw.logic import any_of
from relayfab_hw.routing.growing.finisher import Finisher
from relayfab_hw.routing.growing.grower import Grower
from relayfab_hw.routing.growing.holders import Holders
from relayfab_hw.routing.growing.preorder import Preorder
from relayfab_hw.routing.parts.pacing import give_once, hold, ticks
from relayfab_hw.routing.parts.sizes import Sizes
from relayfab_hw.routing.parts.stepping import Stepper
from relayfab_hw.routing.parts.tables import load_register
from relayfab_hw.routing.ports import TABLE_WRITE, builder_members
from relayfab_hw.routing.pricing.load_counter import LoadCounter
from relayfab_hw.routing.pricing.pricer import Pricer
from relayfab_hw.routing.pricing.rounds import Rounds
from relayfab_hw.unit import Unit, expose, join
from relayfab_model.spec.tree_builder import BuilderParameters, Fault, Setting, Table


class TreeBuilder(Unit):
    """After a `batch`, each `token` gives a `tree`. After each round but the last, it gives its
    `loads` and waits for the group's `sums`.

    One token grows at a time, while the next is looked up and the last is finished. With stages,
    its units move once in so many cycles, and take an input only in the last of them.
    """

    def __init__(self, parameters: BuilderParameters) -> None:
        self._sizes = Sizes(parameters)
        super().__init__(builder_members(parameters))

    def build(self, m: Module) -> None:
        sizes = self._sizes
        tick = ticks(m, sizes.most.builder_stages, self.idle) if sizes.is_staged else None
        steps = Stepper(m, tick)
        rounds = steps.add("rounds", Rounds(sizes))
        pricer = steps.add("pricer", Pricer(sizes))
        counter = steps.add("counter", LoadCounter(sizes))
        holders = steps.add("holders", Holders(sizes))
        grower = steps.add("grower", Grower(sizes))
        preorder = steps.add("preorder", Preorder(sizes))
        finisher = steps.add("finisher", Finisher(sizes))

        write, nodes = Signal(TABLE_WRITE), Signal(sizes.nodes)
        m.d.sync += write.eq(self.table)
        load_register(m, write, Table.SETTING, Setting.NODES, nodes)
        m.d.comb += [unit.table.eq(write) for unit in (rounds, pricer, holders, grower, finisher)]
        m.d.comb += [unit.nodes.eq(nodes) for unit in (pricer, counter)]
        expose(m, self, finisher, ["node"])
        wiring.connect(m, holders.holder, grower.holder)
        wiring.connect(m, grower.grown, finisher.grown)
        for sink, source, names in (
            (rounds, grower, ["starts", "waits"]),
            (rounds, pricer, ["busy"]),
            (pricer, rounds, ["start", "round", "steepness", "salt"]),
            (pricer, counter, ["leaving"]),
            (counter, rounds, ["send"]),
            (counter, pricer, ["priced"]),
            (counter, grower, ["branch"]),
            (grower, rounds, ["allowed", "use_step", "depth_slack"]),
            (grower, pricer, ["priced"]),
            (preorder, grower, ["member", "branch"]),
            (finisher, rounds, ["tokens"]),
            (finisher, preorder, ["entries", "size"]),
        ):
            join(m, sink, source, names)

        begins, batch = self.batch.valid & self.batch.ready, self.batch.payload.as_value()
        idle = rounds.batch.ready & ~grower.grown.valid & finisher.grown.ready
        if tick is None:
            expose(m, self, counter, ["loads"])
            expose(m, self, finisher, ["tree"])
        else:
            give_once(m, "loads", counter.loads, self.loads, tick)
            give_once(m, "tree", finisher.tree, self.tree, tick)
            begins, batch = hold(m, "batch", begins, batch, tick)
            idle &= ~begins
        wants_token = rounds.owed & holders.token.ready
        m.d.comb += [
            self.idle.eq(idle),
            self.batch.ready.eq(self.idle & ~write.valid),
            rounds.batch.valid.eq(begins),
            rounds.batch.payload.eq(batch),
            self.token.ready.eq(steps.on_tick(wants_token)),
            rounds.taken.eq(self.token.valid & wants_token),
            holders.token.valid.eq(rounds.taken),
            holders.token.payload.eq(self.token.p.experts),
            self.sums.ready.eq(steps.on_tick(pricer.sums.ready)),
            pricer.sums.valid.eq(self.sums.valid),
            pricer.sums.payload.eq(self.sums.payload),
        ]
        faults = {
            Fault.UNKNOWN_EXPERT: holders.unknown,
            Fault.LARGE_TREE: finisher.is_large,
            Fault.NO_PATH: finisher.is_stuck,
            Fault.BAD_BATCH: rounds.refused,
        }
        seen = any_of(Mux(steps.on_tick(now), int(fault), 0) for fault, now in faults.items())
        m.d.sync += self.faults.eq(Mux(self.table.valid, 0, self.faults | seen))
