"""Cells of one writer, striped over banks that each serve one read a cycle."""

from relayfab_model.kernel.jit import hot
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.ram import RamPlan
from relayfab_model.relay.parts.receiver import NOWHERE


class Buffer(Record):
    flits: int
    stride: int
    bank_mask: int
    unwritten: int
    """The address that a cut-through reader must wait at, or NOWHERE."""
    was_unwritten: int
    """Readers see the writer a cycle late."""
    moved_cycle: int
    claimed: int
    claimed_cycle: int


def build_buffer(buffer: Buffer, plan: RamPlan, *, cells: int, cell_flits: int, banks: int) -> None:
    buffer.moved_cycle, buffer.stride = -2, cell_flits
    buffer.flits = plan.payload(cells * buffer.stride)
    buffer.bank_mask = banks - 1
    buffer.unwritten = NOWHERE


@hot
def write_up_to(buffer: Buffer, unwritten: int, cycle: int) -> None:
    buffer.was_unwritten, buffer.moved_cycle = buffer.unwritten, cycle
    buffer.unwritten = unwritten


@hot
def claim(buffer: Buffer, address: int, cycle: int) -> bool:
    """Ask for the bank that holds `address`. Readers ask in their order of priority."""
    claimed = buffer.claimed if buffer.claimed_cycle == cycle else 0
    bank = 1 << (address & buffer.bank_mask)
    behind = buffer.moved_cycle == cycle - 1
    if claimed & bank or address == (buffer.was_unwritten if behind else buffer.unwritten):
        return False
    buffer.claimed = claimed | bank
    buffer.claimed_cycle = cycle
    return True
