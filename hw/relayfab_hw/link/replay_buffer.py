"""Numbers a relay's flits and credits, and keeps each until the far end has it."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from relayfab_hw.link.frame import NUMBER_BITS, STATUS, TAG_BITS, TAG_CREDIT, TAG_EMPTY
from relayfab_hw.link.parameters import LinkParameters
from relayfab_hw.logic import named, read, table
from relayfab_hw.relay.relay import link_layout
from relayfab_hw.unit import Unit
from relayfab_model.spec import wire

_PAUSE_BITS = 10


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
                "data": Out(parameters.flit_bits),
                "tag": Out(TAG_BITS),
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
        write, entry = self._admit(
            m, kept=(written - arrived)[:NUMBER_BITS], unsent=(written - sent)[:NUMBER_BITS]
        )
        kept = table(m, "kept", depth=depth, write=write, address=written, value=entry)

        # A pause now and then lets a far core whose clock is a little slower keep up.
        until_pause, current, offering = Signal(_PAUSE_BITS), Signal(), self.offering
        advances = self.taken | ~offering
        fetch = named(m, "fetch", advances & (sent != written) & until_pause.any())
        fetched = read(m, kept, sent, when=fetch)
        m.d.comb += [
            self.data.eq(fetched[:-TAG_BITS]),
            self.tag.eq(Mux(offering, fetched[-TAG_BITS:], TAG_EMPTY)),
        ]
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

    def _admit(self, m: Module, *, kept: Value, unsent: Value) -> tuple[Value, Value]:
        """Whether to write, and what. A flit cannot wait, so a credit stops the flits to come."""
        parameters, tx = self._parameters, self.relay_tx
        m.submodules.credits = credits = SyncFIFOBuffered(
            width=len(tx.credit_cell), depth=parameters.cells + 1
        )
        # What the relay may still send once `link_ready` has reason to fall.
        coming = parameters.hop_latency + 2
        room = named(m, "room", self.joined & (kept < parameters.replay_flits - coming))
        flit = named(m, "flit", self.joined & (tx.channel != wire.Channel.IDLE))
        m.d.comb += [
            credits.w_en.eq(self.joined & tx.credit_valid),
            credits.w_data.eq(tx.credit_cell),
            credits.r_en.eq(room & ~flit),
        ]
        m.d.sync += self.link_ready.eq(room & ~credits.r_rdy & (unsent <= coming))
        padding = Const(0, len(tx.data) - len(tx.credit_cell))
        credit = Cat(credits.r_data, padding, Const(TAG_CREDIT, TAG_BITS))
        write = named(m, "write", flit | (room & credits.r_rdy))
        return write, Mux(flit, Cat(tx.data, tx.last, tx.channel), credit)
