"""The reduction unit: chunks in, one after another; FP32 sums inside; one chunk out."""

import numpy as np

from relayfab_model.kernel.bits import has
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.ram import BLANK, Ram, RamPlan
from relayfab_model.spec import numbers

_round_to_bf16 = step(numbers.round_to_bf16)
_canonical_fp32 = step(numbers.canonical_fp32)


class Reducer(Record):
    """Its pipeline is a read of the accumulator, the adder's stages, and an output register."""

    fp32: int
    """Its operands and its sum are FP32, not BF16."""
    output_stage: int
    accumulators: int
    """FP32 bit patterns, in the tables."""
    results: int
    result_head: int
    result_tail: int
    index: int
    adding: int
    """The operand now entering is not the first of its sum."""
    spaced: int
    """The operand before it was so long that each flit is in the accumulator when it is wanted."""
    occupied: int
    finals: int
    lasts: int


def build_reducer(
    reducer: Reducer, plan: RamPlan, *, chunk_flits: int, adder_latency: int, partial_bits: int
) -> None:
    reducer.fp32 = partial_bits == 32
    reducer.output_stage = adder_latency + 1
    reducer.accumulators = plan.table(chunk_flits * plan.flit_words if plan.payloads else 0)
    reducer.results = plan.payload(reducer.output_stage + 1)


@hot
def sum_valid(reducer: Reducer) -> int:
    return has(reducer.finals, reducer.output_stage)


@hot
def sum_last(reducer: Reducer) -> int:
    return has(reducer.lasts, reducer.output_stage)


@hot
def sum_data(reducer: Reducer, ram: Ram) -> int:
    return reducer.results + reducer.result_head * ram.flit_words if ram.payloads else BLANK


@hot
def operand_ready(reducer: Reducer, sum_ready: int) -> bool:
    """An operand waits for a short one before it to reach the accumulator."""
    if sum_valid(reducer) and not sum_ready:
        return False
    if reducer.index or reducer.spaced or not reducer.adding:
        return True
    return reducer.occupied & (1 << reducer.output_stage) - 1 == 0


@hot
def read_fp32(ram: Ram, at: int) -> int:
    return int(np.int64(ram.flits[at]) | np.int64(ram.flits[at + 1]) << 16)


@hot
def write_fp32(ram: Ram, at: int, bits: int) -> None:
    """With the canonical NaN."""
    bits = _canonical_fp32(bits)
    ram.flits[at], ram.flits[at + 1] = bits & 0xFFFF, bits >> 16


@step
def _accumulate(reducer: Reducer, ram: Ram, data: int, final: int) -> None:
    accumulators = reducer.accumulators + reducer.index * ram.flit_words
    result = reducer.results + reducer.result_tail * ram.flit_words
    for word in range(0, ram.flit_words, 1 + reducer.fp32):
        operand = read_fp32(ram, data + word) if reducer.fp32 else int(ram.flits[data + word]) << 16
        total = np.uint32(operand).view(np.float32)
        if reducer.adding:
            total = np.float32(np.int32(ram.tables[accumulators + word]).view(np.float32) + total)
        bits = np.float32(total).view(np.int32)
        ram.tables[accumulators + word] = bits
        if final and reducer.fp32:
            write_fp32(ram, result + word, int(bits) & 0xFFFF_FFFF)
        elif final:
            ram.flits[result + word] = _round_to_bf16(int(bits) & 0xFFFF_FFFF)
    reducer.result_tail = (reducer.result_tail + final) % (reducer.output_stage + 1)


@hot
def step_reducer(
    reducer: Reducer, ram: Ram, taken: int, data: int, last: int, final: int, sum_ready: int
) -> None:
    """`taken`: an operand flit enters. `final`: its operand is the last of the sum."""
    if sum_valid(reducer):
        if not sum_ready:
            return
        if ram.payloads:
            reducer.result_head = (reducer.result_head + 1) % (reducer.output_stage + 1)
    stages = (2 << reducer.output_stage) - 1
    reducer.occupied = (reducer.occupied << 1 | taken) & stages
    reducer.finals = (reducer.finals << 1 | taken & final) & stages
    reducer.lasts = (reducer.lasts << 1 | taken & last) & stages
    if taken:
        if ram.payloads:
            _accumulate(reducer, ram, data, final)
        reducer.index += 1
        if last:
            reducer.spaced = reducer.index > reducer.output_stage
            reducer.index = 0
            reducer.adding = 1 - final
