"""Takes a batch through its rounds."""

from amaranth import Signal, Value, signed
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from relayfab_hw.routing.parts.sizes import (
    ROUND_BITS,
    SALT_BITS,
    SLACK_BITS,
    STEEPNESS_BITS,
    USE_STEP_BITS,
    Sizes,
)
from relayfab_hw.routing.parts.stepping import SteppedUnit, Stepper
from relayfab_hw.routing.parts.tables import load_register
from relayfab_hw.routing.ports import DESCRIPTOR, TABLE_WRITE
from relayfab_model.spec import prices
from relayfab_model.spec.rounds import MAX_ROUNDS
from relayfab_model.spec.tree_builder import Setting, Table


def is_out_of_range(batch: data.View, max_tokens: int) -> Value:
    return (batch.tokens > max_tokens) | (batch.rounds == 0) | (batch.rounds > MAX_ROUNDS)


class Rounds(SteppedUnit):
    """The grower is `allowed` the tokens of this round. When it `waits` after them, the round's
    loads are sent and the next is priced. Tokens are `owed` until all have been `taken`.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(
            sizes,
            {
                "table": In(TABLE_WRITE),
                "batch": In(stream.Signature(DESCRIPTOR)),
                "refused": Out(1),
                "tokens": Out(sizes.tokens),
                "use_step": Out(USE_STEP_BITS),
                "depth_slack": Out(SLACK_BITS),
                "round": Out(ROUND_BITS),
                "steepness": Out(STEEPNESS_BITS),
                "salt": Out(SALT_BITS),
                "owed": Out(1),
                "taken": In(1),
                "allowed": Out(1),
                "starts": In(1),
                "waits": In(1),
                "send": Out(1),
                "start": Out(1),
                "busy": In(1),
            },
        )

    def build_step(self, m: Stepper) -> None:
        sizes, batch = self._sizes, self.batch
        first_salt, rounds, owed = Signal(SALT_BITS), Signal(ROUND_BITS), Signal(sizes.tokens)
        price_step = Signal.like(batch.p.price_step)
        load_register(m.always, self.table, Table.SETTING, Setting.SALT, first_salt)
        # (round + 1) × tokens − token × rounds: `round_of` without a division.
        credit = Signal(signed(max(sizes.tokens, ROUND_BITS) + 1))
        is_bad = m.cut("is_bad", is_out_of_range(batch.p, sizes.most.max_tokens))
        has_credit = m.cut("has_credit", credit > 0)
        goes_on = m.cut("goes_on", self.round + 1 != rounds)
        with m.If(self.taken):
            m.d.sync += owed.eq(owed - 1)
        with m.If(self.starts):
            m.d.sync += credit.eq(credit - rounds)
        with m.FSM() as steps:
            with m.State("IDLE"), m.If(batch.valid):
                m.d.comb += [self.refused.eq(is_bad), self.start.eq(~is_bad)]
                with m.If(~is_bad):
                    m.d.sync += [each.eq(batch.p.tokens) for each in (self.tokens, owed, credit)]
                    m.d.sync += [rounds.eq(batch.p.rounds), self.use_step.eq(batch.p.use_step)]
                    m.d.sync += self.depth_slack.eq(batch.p.depth_slack)
                    m.d.sync += [self.round.eq(0), self.salt.eq(first_salt)]
                    m.d.sync += [self.steepness.eq(0), price_step.eq(batch.p.price_step)]
                    m.go_to("PRICE")
            with m.State("PRICE"), m.If(~self.busy):
                m.go_to("PLAN")
            with m.State("PLAN"):
                m.d.comb += self.allowed.eq(has_credit)
                with m.If(self.waits & ~self.allowed):
                    m.go_to("IDLE")
                    with m.If(goes_on):
                        m.d.comb += [self.send.eq(1), self.start.eq(1)]
                        m.d.sync += [self.round.eq(self.round + 1), credit.eq(credit + self.tokens)]
                        m.d.sync += self.steepness.eq(self.steepness + price_step)
                        m.d.sync += self.salt.eq(prices.next_salt(self.salt))
                        m.go_to("PRICE")
        m.d.comb += batch.ready.eq(steps.ongoing("IDLE"))
        m.d.comb += self.owed.eq(m.cut("is_owed", owed.any()))
