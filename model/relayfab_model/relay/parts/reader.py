"""Streams one cell after another out of the buffers."""

from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.buffer import Buffer, claim
from relayfab_model.relay.parts.ram import BLANK, Ram, RamPlan, copy_flits
from relayfab_model.spec.parameters import reader_capacity


class Reader(Record):
    latency: int
    capacity: int
    queue: int
    head: int
    buffer: int
    cell: int
    address: int
    left: int
    """Flits of this cell still to be read."""
    aiming: int
    """It reads nothing in this cycle, its first."""
    spent: int
    """The cell has been read to its end, and its owner has not yet taken it back."""
    held: int
    """Flits read and not yet sent."""
    in_flight: int
    """A shift register of the reads that memory has not answered."""
    queued: int
    lasts: int
    """Which of the held flits end a cell, oldest in bit 0."""


def build_reader(reader: Reader, plan: RamPlan, memory_latency: int) -> None:
    reader.latency = memory_latency
    reader.capacity = reader_capacity(memory_latency)
    reader.queue = plan.payload(reader.capacity)


@step
def start_reading(reader: Reader, buffer: int, cell: int, stride: int, length: int) -> None:
    reader.buffer = buffer
    reader.cell = cell
    reader.address = cell * stride
    reader.left = length


@hot
def front(reader: Reader, ram: Ram) -> int:
    return reader.queue + reader.head * ram.flit_words if ram.payloads else BLANK


@hot
def step_reader(reader: Reader, buffers: list[Buffer], ram: Ram, taken: int, cycle: int) -> None:
    if reader.aiming:
        reader.aiming = 0
    elif reader.left and reader.held < reader.capacity:
        buffer = buffers[reader.buffer]
        if claim(buffer, reader.address, cycle):
            if ram.payloads:
                tail = reader.queue + (reader.head + reader.held) % reader.capacity * ram.flit_words
                copy_flits(ram, tail, buffer.flits + reader.address * ram.flit_words, 1)
            reader.address += 1
            reader.left -= 1
            if reader.left == 0:
                reader.spent = 1
                reader.lasts |= 1 << reader.held
            reader.held += 1
            reader.in_flight |= 1 << reader.latency
    if ram.payloads:
        reader.head = (reader.head + taken) % reader.capacity
    reader.held -= taken
    reader.lasts >>= taken
    reader.queued += (reader.in_flight & 1) - taken
    reader.in_flight >>= 1
