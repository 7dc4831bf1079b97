import random

import pytest
from amaranth import Const, Module, Signal
from amaranth.sim import Simulator

from relayfab_hw.link.coding import scrambled


@pytest.mark.parametrize("bits", [32, 39, 40, 128, 1024])
def test_a_word_is_scrambled_as_its_bits_would_be_one_by_one(bits):
    m, word, line = Module(), Signal(bits), [1] * 58
    on_line = scrambled(m, word, valid=Const(1), marked=Const(0))

    async def bench(context):
        for seed in range(5):
            plain = random.Random(seed).getrandbits(bits)
            for bit in range(bits):
                line.append(plain >> bit & 1 ^ line[-39] ^ line[-58])
            context.set(word, plain)
            assert context.get(on_line) == sum(bit << at for at, bit in enumerate(line[-bits:]))
            await context.tick()

    simulator = Simulator(m)
    simulator.add_clock(1e-9)
    simulator.add_testbench(bench)
    simulator.run()
