"""The cocotb bench. It runs inside the simulator, and takes one clock cycle for each stimulus.

The model stays in the caller's process, where a user's own expert functions live. The two talk over
a pair of pipes, a line each way a cycle, and neither runs ahead of the other. An empty line is a
cycle of reset.
"""

import itertools
import os
from typing import Any

import cocotb
from cocotb.triggers import Timer


def _numbered(dut: Any, prefix: str, count: int) -> list[Any]:
    return [getattr(dut, f"{prefix}_{index}") for index in range(count)]


@cocotb.test()
async def lockstep(dut: Any) -> None:
    requests, replies, stimulus_count, response_count = map(
        int, os.environ["RELAYFAB_BENCH"].split()
    )
    stimuli = _numbered(dut, "stimulus", stimulus_count)
    responses = _numbered(dut, "response", response_count)
    ends = list(itertools.accumulate(len(stimulus) for stimulus in stimuli))
    driven = [""] * len(stimuli)
    half_cycle = Timer(1, "ns")

    async def cycle(vector: str, reset: int) -> None:
        dut.clk.value = 0
        dut.rst.value = reset
        for index, (start, end) in enumerate(itertools.pairwise([0, *ends])):
            if vector[start:end] != driven[index]:
                stimuli[index].value = driven[index] = vector[start:end]
        await half_cycle
        dut.clk.value = 1
        await half_cycle

    await cycle("0" * ends[-1], reset=1)
    with open(requests) as incoming, open(replies, "w") as outgoing:
        for line in incoming:
            await cycle(line if line.strip() else "".join(driven), reset=int(not line.strip()))
            print("".join(str(response.value) for response in responses), file=outgoing, flush=True)
