"""Sends a header a flit at a time."""

from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.ram import Ram, RamPlan


class Serializer(Record):
    header: int
    """Where its owner writes the next header."""
    front: int
    left: int


def build_serializer(serializer: Serializer, plan: RamPlan, header_flits: int) -> None:
    serializer.header = plan.flits(header_flits)


@step
def start_header(serializer: Serializer, flits: int) -> None:
    serializer.front = serializer.header
    serializer.left = flits


@hot
def advance(serializer: Serializer, ram: Ram) -> None:
    serializer.front += ram.flit_words
    serializer.left -= 1
