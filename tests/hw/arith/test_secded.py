import random
from itertools import combinations

import pytest
from amaranth.sim import Simulator

from relayfab_hw.arith.secded import Decoder, Encoder, coded_bits


def evaluated(unit, port, values, *outputs):
    found = []

    async def bench(context):
        for value in values:
            context.set(port, value)
            found.append(tuple(context.get(output) for output in outputs))

    simulator = Simulator(unit)
    simulator.add_testbench(bench)
    simulator.run()
    return found


def decoded(bits, flips):
    """For each set of flips in random data: (the bits left wrong, corrected, uncorrectable)."""
    stream, encoder, decoder = random.Random(bits), Encoder(bits), Decoder(bits)
    sent = [stream.getrandbits(bits) for _ in flips]
    coded = evaluated(encoder, encoder.data, sent, encoder.coded)
    stored = [word ^ mask(places) for (word,), places in zip(coded, flips, strict=True)]
    outputs = (decoder.data, decoder.corrected, decoder.uncorrectable)
    found = evaluated(decoder, decoder.coded, stored, *outputs)
    return [(data ^ own, *flags) for (data, *flags), own in zip(found, sent, strict=True)]


def mask(places):
    return sum(1 << place for place in places)


@pytest.mark.parametrize(("bits", "coded"), [(16, 22), (32, 39), (48, 55), (64, 72)])
def test_a_word_survives_any_flip_and_reports_any_two(bits, coded):
    assert coded_bits(bits) == coded
    singles, doubles = (list(combinations(range(coded), count)) for count in (1, 2))
    assert decoded(bits, [(), *singles]) == [(0, 0, 0)] + [(0, 1, 0)] * coded
    assert decoded(bits, doubles) == [(mask(places) % 2**bits, 0, 1) for places in doubles]


def test_each_word_of_a_flit_is_corrected_on_its_own():
    assert (coded_bits(144), coded_bits(16384)) == (166, 18432)
    assert set(decoded(144, [(place,) for place in range(166)])) == {(0, 1, 0)}
    assert decoded(144, [(3, 70, 143), (3, 130, 165)]) == [(0, 1, 0), (1 << 130, 1, 1)]
