import functools

import numpy as np
import pytest
from support.benches import simulated
from support.floats import awkward_values, bf16_bits, rounded_sum, values_of

from relayfab_hw.relay.combine.reducer import Reducer
from relayfab_model.relay.combine import reducer as twin
from relayfab_model.relay.parts.ram import Ram, RamPlan
from relayfab_sim.lockstep import Lockstep

WORDS = 4


def as_number(words):
    return int.from_bytes(words.astype("<u2").tobytes(), "little")


def random_sums(stream, chunk_flits, bits):
    """Operand flits as (words, last, final), and the flits of their sums by NumPy."""
    flits, expected = [], []
    for _ in range(150):
        shape = (stream.integers(1, 10), stream.integers(1, chunk_flits + 1), WORDS)
        if bits == 32:
            values = awkward_values(stream, (*shape[:2], WORDS // 2))
            operands, total = values.view(np.uint16), functools.reduce(np.add, values)
            canonical = np.where(np.isnan(total), np.uint32(0x7FC0_0000), total.view(np.uint32))
            expected += map(as_number, canonical.view(np.uint16))
        else:
            operands = (awkward_values(stream, shape).view(np.uint32) >> 16).astype(np.uint16)
            expected += map(as_number, bf16_bits(rounded_sum(values_of(operands))))
        for operand, flit in np.ndindex(shape[:2]):
            flits.append((operands[operand, flit], flit == shape[1] - 1, operand == shape[0] - 1))
    return flits, expected


@pytest.mark.parametrize(
    ("chunk_flits", "adder_latency", "bits"), [(5, 2, 16), (1, 1, 16), (3, 2, 32)]
)
@np.errstate(all="ignore")
def test_it_matches_its_twin_and_numpy_under_stalls(
    simulator, chunk_flits, adder_latency, bits, tmp_path
):
    stream = np.random.default_rng(0)
    flits, expected = random_sums(stream, chunk_flits, bits)
    plan, model = RamPlan(WORDS, True), twin.Reducer.array(1)[0]
    operand = plan.flits(1)
    twin.build_reducer(
        model, plan, chunk_flits=chunk_flits, adder_latency=adder_latency, partial_bits=bits
    )
    ram = Ram(
        np.zeros(plan.table_words, np.int32),
        np.zeros(plan.flit_count * WORDS, np.uint16),
        WORDS,
        True,
    )
    unit = Reducer(
        flit_bits=16 * WORDS,
        chunk_flits=chunk_flits,
        adder_latency=adder_latency,
        partial_bits=bits,
    )

    sums, offered = [], False
    with simulated(unit, simulator) as rtl:
        lockstep = Lockstep(rtl, tmp_path / "reducer.vcd")
        while len(sums) < len(expected):
            assert lockstep.cycles < 50000
            offered = bool(flits) and (offered or stream.random() < 0.7)
            noise = (stream.integers(0, 1 << 16, WORDS), *stream.integers(0, 2, 2))
            words, last, final = flits[0] if offered else noise
            ram.flits[operand : operand + WORDS] = words
            sum_ready, valid = int(stream.random() < 0.7), int(twin.sum_valid(model))
            ready = int(twin.operand_ready(model, sum_ready))
            data = as_number(ram.flits[twin.sum_data(model, ram) :][:WORDS]) * valid
            inputs = {
                "operand_valid": offered,
                "operand_data": as_number(words),
                "operand_last": last,
                "operand_final": final,
                "sum_ready": sum_ready,
            }
            outputs = {
                "operand_ready": ready,
                "sum_valid": valid,
                "sum_data": data,
                "sum_last": twin.sum_last(model) & valid,
            }
            lockstep.check(rtl.inputs.pack(inputs), rtl.outputs.pack(outputs))
            twin.step_reducer(
                model, ram, offered & ready, operand, int(last), int(final), sum_ready
            )
            sums += [data] * (valid & sum_ready)
            if offered & ready:
                flits.pop(0)
                offered = False
    assert sums == expected
