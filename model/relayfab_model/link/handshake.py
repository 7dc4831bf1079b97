"""Opens a link, and notices when its far end has forgotten it, or is another."""

from relayfab_model.kernel.jit import hot
from relayfab_model.kernel.record import Record
from relayfab_model.link.frame import IDENTITY, PHASE
from relayfab_model.spec.link import PHASE_BITS, Phase

CLOSED, CALLING, ANSWERING, OPEN = map(int, Phase)


class Handshake(Record):
    phase: int
    partner: int
    joined: int
    broken: int
    stranger: int


@hot
def step_handshake(unit: Handshake, heard_valid: int, status: int, reset: int) -> int:
    """Returns whether what it hears is trusted."""
    if reset:
        unit.phase = unit.partner = unit.joined = unit.broken = unit.stranger = 0
        return 0
    phase, heard, identity = unit.phase, status >> PHASE & (1 << PHASE_BITS) - 1, status >> IDENTITY
    known = identity == unit.partner
    if phase == CLOSED and not unit.broken:
        unit.phase = CALLING
    if not heard_valid:
        return 0
    if phase != OPEN:
        opening = CALLING <= heard <= ANSWERING
        if opening:
            unit.partner = identity
        if phase == CALLING and opening:
            unit.phase = ANSWERING
        elif phase == ANSWERING and (heard == ANSWERING or (heard == OPEN and known)):
            unit.phase = OPEN
        return 0
    unit.stranger = int(not known)
    if known and heard == OPEN:
        unit.joined = 1
        return 1
    if known and heard != ANSWERING:
        unit.phase, unit.joined, unit.broken = CLOSED, 0, 1
    return 0
