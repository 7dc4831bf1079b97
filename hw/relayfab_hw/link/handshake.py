"""Opens a link, and notices when its far end has forgotten it, or is another."""

from amaranth import Module, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.link.frame import IDENTITY
from relayfab_hw.logic import named
from relayfab_hw.unit import Unit
from relayfab_model.spec.link import PHASE_BITS, Phase


class Handshake(Unit):
    """An end sends no flit until it has heard the other OPEN, and CALLING ignores OPEN.

    So an end that is reset can never rejoin a link that has carried anything, whichever frames are
    lost. The other end is `broken` until it too is reset. An open end hears only its partner.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "heard_valid": In(1),
                "heard_phase": In(PHASE_BITS),
                "heard_identity": In(IDENTITY),
                "phase": Out(PHASE_BITS),
                "trusted": Out(1),
                "joined": Out(1),
                "broken": Out(1),
                "stranger": Out(1),
            }
        )

    def build(self, m: Module) -> None:
        closed, calling, answering, is_open = (
            self.heard_valid & (self.heard_phase == phase) for phase in Phase
        )
        partner = Signal(IDENTITY)
        known = named(m, "known", self.heard_identity == partner)
        with m.If((self.phase != Phase.OPEN) & (calling | answering)):
            m.d.sync += partner.eq(self.heard_identity)
        with m.Switch(self.phase):
            with m.Case(Phase.CLOSED), m.If(~self.broken):
                m.d.sync += self.phase.eq(Phase.CALLING)
            with m.Case(Phase.CALLING), m.If(calling | answering):
                m.d.sync += self.phase.eq(Phase.ANSWERING)
            with m.Case(Phase.ANSWERING), m.If(answering | (is_open & known)):
                m.d.sync += self.phase.eq(Phase.OPEN)
            with m.Case(Phase.OPEN):
                m.d.comb += self.trusted.eq(is_open & known)
                with m.If(self.heard_valid):
                    m.d.sync += self.stranger.eq(~known)
                with m.If(self.trusted):
                    m.d.sync += self.joined.eq(1)
                with m.Elif((closed | calling) & known):
                    m.d.sync += [self.phase.eq(Phase.CLOSED), self.joined.eq(0), self.broken.eq(1)]
