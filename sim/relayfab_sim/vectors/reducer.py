"""The ports of a reducer, from its twin."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relayfab_hw.unit import Unit
from relayfab_model.relay.combine import reducer as twin
from relayfab_model.relay.parts.ram import Ram, RamPlan
from relayfab_model.spec.parameters import RelayParameters
from relayfab_sim.corners.arithmetic import CORNERS, TERMS, corner_operands, random_operands
from relayfab_sim.testbenches.replay import VectorWriter
from relayfab_synth.bundle import Testbench

OperandFlit = tuple[NDArray[np.uint16], bool, bool]
"""(words, last, final)"""

_BUSY = 0.7
_SUMS, _MOST_FLITS = 120, 6
CYCLES_A_SUM = 25
"""Roughly, of those that are random."""


def as_number(words: NDArray[np.uint16]) -> int:
    return int.from_bytes(words.astype("<u2").tobytes(), "little")


def _sums(
    parameters: RelayParameters, count: int, stream: np.random.Generator
) -> Iterator[NDArray[Any]]:
    """Every corner at every position, a whole chunk, and then `count` sums of any shape."""
    bits, most = parameters.partial_bits, parameters.chunk_flits
    rest = (parameters.flit_bits // bits, bits, stream)
    for first in range(0, len(CORNERS), most):
        yield corner_operands(TERMS, min(most, len(CORNERS)), *rest, first)
    yield random_operands(2, most, *rest)
    for _ in range(count):
        longest = min(most, stream.choice([_MOST_FLITS, parameters.adder_latency + 3]))
        operands, flits, first = stream.integers(1, [6, longest + 1, len(CORNERS) + 1])
        if stream.random() < 0.5:
            yield corner_operands(operands, flits, *rest, first)
        else:
            yield random_operands(operands, flits, *rest)


def _flits_of(operands: NDArray[Any]) -> Iterator[OperandFlit]:
    count, length, _ = operands.shape
    for operand, flit in np.ndindex(count, length):
        yield operands[operand, flit].view(np.uint16), flit == length - 1, operand == count - 1


def reducer_cycles(
    parameters: RelayParameters, flits: list[OperandFlit], stream: np.random.Generator
) -> Iterator[dict[str, int]]:
    """The twin's ports by name, under random stalls, and with noise while nothing is offered."""
    words, model = parameters.flit_bits // 16, twin.Reducer.array(1)[0]
    plan = RamPlan(words, True)
    operand = plan.flits(1)
    twin.build_reducer(
        model,
        plan,
        chunk_flits=parameters.chunk_flits,
        adder_latency=parameters.adder_latency,
        partial_bits=parameters.partial_bits,
    )
    ram = Ram(
        np.zeros(plan.table_words, np.int32),
        np.zeros(plan.flit_count * words, np.uint16),
        words,
        True,
    )
    sent, offered = 0, False
    while sent < len(flits) or model.occupied:
        offered = sent < len(flits) and (offered or stream.random() < _BUSY)
        noise = (stream.integers(0, 1 << 16, words, np.uint16), *(stream.random(2) < 0.5))
        data, last, final = flits[sent] if offered else noise
        ram.flits[operand : operand + words] = data
        sum_ready, valid = int(stream.random() < _BUSY), int(twin.sum_valid(model))
        ready = int(twin.operand_ready(model, sum_ready))
        yield {
            "operand_valid": int(offered),
            "operand_data": as_number(data),
            "operand_last": int(last),
            "operand_final": int(final),
            "sum_ready": sum_ready,
            "operand_ready": ready,
            "sum_valid": valid,
            "sum_data": as_number(ram.flits[twin.sum_data(model, ram) :][:words]) * valid,
            "sum_last": int(twin.sum_last(model)) & valid,
        }
        twin.step_reducer(model, ram, offered & ready, operand, int(last), int(final), sum_ready)
        if offered and ready:
            sent, offered = sent + 1, False


def reducer_testbench(
    unit: Unit, top: str, parameters: RelayParameters, sums: int = _SUMS, seed: int = 0
) -> Testbench:
    stream, writer = np.random.default_rng(seed), VectorWriter(unit)
    flits = [flit for each in _sums(parameters, sums, stream) for flit in _flits_of(each)]
    with np.errstate(all="ignore"):  # the twin's sums overflow, and are NaN, on purpose
        for ports in reducer_cycles(parameters, flits, stream):
            writer.add_ports(ports)
    return writer.testbench(top)
