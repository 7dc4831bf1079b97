"""Opens a link, and notices when its far end has forgotten it."""

from amaranth import Module
from amaranth.lib.wiring import In, Out

from relayfab_hw.link.frame import PHASE_BITS, Phase
from relayfab_hw.unit import Unit


class Handshake(Unit):
    """An end sends no flit until it has heard the other OPEN, and CALLING ignores OPEN.

    So an end that is reset can never rejoin a link that has carried anything, whichever frames are
    lost. The other end is `broken` until it too is reset.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "heard_valid": In(1),
                "heard_phase": In(PHASE_BITS),
                "phase": Out(PHASE_BITS),
                "trusted": Out(1),
                "joined": Out(1),
                "broken": Out(1),
            }
        )

    def build(self, m: Module) -> None:
        closed, calling, answering, is_open = (
            self.heard_valid & (self.heard_phase == phase) for phase in Phase
        )
        with m.Switch(self.phase):
            with m.Case(Phase.CLOSED), m.If(~self.broken):
                m.d.sync += self.phase.eq(Phase.CALLING)
            with m.Case(Phase.CALLING), m.If(calling | answering):
                m.d.sync += self.phase.eq(Phase.ANSWERING)
            with m.Case(Phase.ANSWERING), m.If(answering | is_open):
                m.d.sync += self.phase.eq(Phase.OPEN)
            with m.Case(Phase.OPEN):
                m.d.comb += self.trusted.eq(is_open)
                with m.If(is_open):
                    m.d.sync += self.joined.eq(1)
                with m.Elif(closed | calling):
                    m.d.sync += [self.phase.eq(Phase.CLOSED), self.joined.eq(0), self.broken.eq(1)]
