import random

import pytest
from amaranth.sim import Simulator

from relayfab_hw.link.coding import Scrambler


@pytest.mark.parametrize("bits", [32, 39, 40, 128, 1024])
def test_a_word_is_scrambled_as_its_bits_would_be_one_by_one(bits):
    unit, line = Scrambler(bits), [1] * 58

    async def bench(context):
        context.set(unit.valid, 1)
        for seed in range(5):
            plain = random.Random(seed).getrandbits(bits)
            for bit in range(bits):
                line.append(plain >> bit & 1 ^ line[-39] ^ line[-58])
            context.set(unit.word, plain)
            assert context.get(unit.scrambled) == sum(
                bit << at for at, bit in enumerate(line[-bits:])
            )
            await context.tick()

    simulator = Simulator(unit)
    simulator.add_clock(1e-9)
    simulator.add_testbench(bench)
    simulator.run()
