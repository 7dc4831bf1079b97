"""Numbers a relay's flits and credits, and keeps each until the far end has it."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from relayfab_hw.link.frame import STATUS, cargo_layout, may_piggyback
from relayfab_hw.logic import named, read, table
from relayfab_hw.relay.relay import link_layout
from relayfab_hw.unit import Unit
from relayfab_model.spec import wire
from relayfab_model.spec.link import (
    NUMBER_BITS,
    PATIENT_CREDITS,
    PAUSE_BITS,
    TAG_CREDIT,
    TAG_EMPTY,
    LinkParameters,
)


class ReplayBuffer(Unit):
    """When the far end's `asked` differs from `round`, it goes back to the item that is expected.

    It offers an item in every cycle, an empty one with the next number if it has no other. That is
    how the far end learns of a lost last item, so nothing needs a time-out.
    """

    def __init__(self, parameters: LinkParameters) -> None:
        self._parameters = parameters
        super().__init__(
            {
                "relay_tx": In(link_layout(parameters.flit_bits)),
                "link_ready": Out(1),
                "joined": In(1),
                "trusted": In(1),
                "answer": In(STATUS),
                "offering": Out(1),
                "cargo": Out(cargo_layout(parameters.frame)),
                "number": Out(NUMBER_BITS),
                "round": Out(1),
                "taken": In(1),
                "replayed": Out(1),
            }
        )

    def build(self, m: Module) -> None:
        depth = self._parameters.replay_flits
        written, sent, arrived = (
            Signal(NUMBER_BITS, name=name) for name in ("written", "sent", "arrived")
        )
        write, entry = self._admit(m, written=written, sent=sent, arrived=arrived)
        kept = table(m, "kept", depth=depth, write=write, address=written, value=entry)

        # A pause now and then lets a far core whose clock is a little slower keep up.
        until_pause = Signal(PAUSE_BITS)
        current = Signal()
        offering = self.offering
        advances = self.taken | ~offering
        fetch = named(m, "fetch", advances & (sent != written) & until_pause.any())
        m.d.comb += self.cargo.eq(read(m, kept, sent, when=fetch))
        with m.If(~offering):
            m.d.comb += self.cargo.tag.eq(TAG_EMPTY)
        m.d.sync += [
            written.eq(written + write),
            sent.eq(sent + fetch),
            until_pause.eq(until_pause - 1),
            self.replayed.eq(0),
        ]
        with m.If(advances):
            m.d.sync += [offering.eq(fetch), self.number.eq(sent), self.round.eq(current)]
        with m.If(self.trusted):
            m.d.sync += arrived.eq(self.answer.expected)
            with m.If(self.answer.asked != current):
                m.d.sync += [
                    current.eq(self.answer.asked),
                    sent.eq(self.answer.expected),
                    self.replayed.eq(1),
                ]

    def _admit(
        self, m: Module, *, written: Value, sent: Value, arrived: Value
    ) -> tuple[Value, data.View]:
        """Whether to write, and what. A flit cannot wait; a credit waits for a flit or a gap."""
        parameters, tx = self._parameters, self.relay_tx
        m.submodules.credits = credits = SyncFIFOBuffered(
            width=len(tx.credit_cell), depth=parameters.cells + 1
        )
        coming = parameters.coming_flits
        kept, unsent = ((written - since)[:NUMBER_BITS] for since in (arrived, sent))
        room = named(m, "room", self.joined & (kept < parameters.replay_flits - coming))
        flit = named(m, "flit", self.joined & (tx.channel != wire.Channel.IDLE))
        has_gap = Signal()
        entry = Signal(cargo_layout(parameters.frame))
        alone = named(m, "alone", has_gap & credits.r_rdy)
        m.d.comb += [
            credits.w_en.eq(self.joined & tx.credit_valid),
            credits.w_data.eq(tx.credit_cell),
            entry.data.eq(Mux(flit, tx.data, credits.r_data)),
            entry.tag.eq(Mux(flit, Cat(tx.last, tx.channel), TAG_CREDIT)),
        ]
        if parameters.frame.piggybacks:
            carried = named(m, "carried", flit & may_piggyback(written) & credits.r_rdy)
            urgent = named(m, "urgent", credits.level > PATIENT_CREDITS)
            m.d.comb += [
                # A gap that only paces the relay is no free slot.
                has_gap.eq(room & ~flit & (urgent | (sent == written))),
                credits.r_en.eq(alone | carried),
                entry.piggyback.eq(Mux(carried, Cat(carried, credits.r_data), 0)),
            ]
        else:
            m.d.comb += [has_gap.eq(room & ~flit), credits.r_en.eq(alone)]
            urgent = named(m, "urgent", credits.r_rdy & flit)

        # One cycle of `link_ready` low makes one gap, and no more are asked for until it has come.
        until_gap = Signal(range(coming))
        asks = named(m, "asks", urgent & (until_gap == 0))
        with m.If(asks | until_gap.any()):
            m.d.sync += until_gap.eq(Mux(asks, coming - 1, until_gap - 1))
        m.d.sync += self.link_ready.eq(room & ~asks & (unsent <= coming))
        return named(m, "write", flit | alone), entry
