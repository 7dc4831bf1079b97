import re

import numpy as np
import pytest
from amaranth.back import rtlil
from support.cocotb_benches import Bench
from support.programs import assert_lint_clean, run_bench

import relayfab
from relayfab import InputError, hw

SMALL = {"flit_bits": 48, "frame_flits": 4, "replay_flits": 64, "hop_latency": 3, "cells": 5}
DELAY = 4


def pair(folder, **options):
    unit, cables = hw.link(**options), [("a_line", "b_line")]
    bench = Bench(
        folder,
        "support.link_bench",
        unit,
        relayfab.verilog("link", folder, **options),
        "ab",
        cables,
        DELAY,
    )
    relay = {"hop_latency": options.get("hop_latency", 1), "cells": options.get("cells", 64)}
    return lambda test, **settings: bench.run(test, **relay, **settings)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return pair(tmp_path_factory.mktemp("small"), **SMALL)


@pytest.mark.parametrize(
    "half_periods", [(500, 503, 497, 501), (500, 1400, 470, 520), (300, 310, 800, 500)], ids=str
)
def test_flits_and_credits_arrive_once_and_in_order_under_errors_and_drift(small, half_periods):
    fibre = {"words_per_error": 60, "words_per_pause": 33}
    ends = small("traffic", loads=(0.9, 0.1), cycles=1200, half_periods=half_periods, fibre=fibre)
    for end in ends.values():
        assert min(end["flits"], end["credits"]) > 5
        assert min(end["replays"], end["bad_frames"]) > 2
    if max(half_periods) < 510:  # no core is overrun, so only an error causes a replay
        assert ends["a"]["replays"] <= ends["b"]["bad_frames"]
    assert (ends["a"]["peer"], ends["b"]["peer"]) == ([3001, 21], [3000, 20])


def test_it_slips_until_the_words_are_in_step(small):
    ends = small("traffic", loads=(1, 0), cycles=50, fibre={"offset": 44})
    assert ends["a"]["flits"] > 10


@pytest.mark.parametrize("valid_in_the_dark", [0, 1])
def test_a_reset_of_one_line_side_or_an_outage_loses_nothing(small, valid_in_the_dark):
    fibre = {"slips": 0, "valid_in_the_dark": valid_in_the_dark}
    ends = small("outages", half_periods=(500, 503, 497, 501), fibre=fibre)
    assert min(end["replays"] for end in ends.values()) >= 2


@pytest.mark.parametrize(("by", "noise_cycles"), [("rst", 1), ("enable", 1), ("enable", 50)])
def test_a_reset_of_one_core_breaks_the_link_until_the_other_restarts(small, by, noise_cycles):
    ends = small("reset_of_a_core", by=by, noise_cycles=noise_cycles, fibre={"slips": 0})
    assert min(end["flits"] for end in ends.values()) > 30


def test_an_unloaded_flit_waits_for_little_more_than_its_frame(tmp_path):
    ends = pair(tmp_path)("traffic", loads=(0.1, 0), cycles=500, half_periods=(500, 501, 499, 502))
    # The fibre holds a word for its delay and two cycles more.
    cycles = np.array(ends["a"]["latencies_ps"] + ends["b"]["latencies_ps"]) / 1000 - DELAY - 2
    print(f"latency {cycles.min():.1f} to {cycles.max():.1f} cycles, mean {cycles.mean():.1f}")
    assert 66 < cycles.min() <= cycles.max() < 66 + 23


def crc32c(bits):
    remainder = 0xFFFFFFFF
    for bit in bits:
        remainder = remainder >> 1 ^ 0x82F63B78 * (remainder & 1 ^ bit)
    return remainder ^ 0xFFFFFFFF


def number(bits):
    return sum(bit << place for place, bit in enumerate(bits))


def test_the_line_is_as_the_manual_gives_it(tmp_path):
    assert crc32c(byte >> bit & 1 for byte in b"123456789" for bit in range(8)) == 0xE3069283
    heard = pair(tmp_path, flit_bits=64, frame_flits=12)("listen")
    line = [word >> bit & 1 for word in heard["words"] for bit in range(64)]
    plain = [line[at] ^ line[at - 39] ^ line[at - 58] for at in range(len(line))]
    size = 15 * 64  # twelve slots, and a trailer of 73 + 12 × 3 + 2 × 11 + 32 bits
    markers = [at for at in range(0, len(line), 64) if number(line[at : at + 24]) == 0xB4ED02]
    assert markers == list(range(markers[0], len(line), size))
    flits, credits, items, piggybacks = [], [], 0, 0
    for marker in markers[1:-1]:
        slots, trailer = plain[marker - 12 * 64 : marker], plain[marker : marker + 3 * 64]
        assert crc32c(slots + [0] * 24 + trailer[24:-32] + [0] * 32) == number(trailer[-32:])
        assert number(trailer[24:36]) == items
        assert [number(trailer[a:b]) for a, b in [(52, 64), (64, 69), (69, 73)]] == [3000, 20, 0]
        for slot in range(12):
            data, tag = number(slots[64 * slot :][:64]), number(trailer[73 + 3 * slot :][:3])
            piggyback = trailer[109 + 11 * (items // 8 % 2) :][:11]
            if tag == 1:
                credits.append(data)
            elif tag:
                flits.append([data, tag & 1, tag >> 1])
                if items % 8 == 0 and piggyback[0]:
                    credits.append(number(piggyback[1:]))
                    piggybacks += 1
            items += tag != 0
    assert (flits, credits) == (heard["flits"], heard["credits"])
    assert len(credits) > piggybacks > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replay_flits": 100}, "`replay_flits`: 100 is not a power of two"),
        ({"replay_flits": 4096}, "`replay_flits` must be a whole number from 32 to 2048"),
        ({"frame_flits": 3}, "`frame_flits` must be a whole number from 4 to 64"),
    ],
)
def test_bad_parameters_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        hw.link(**options)


FAULTS = [
    ("good", "locked | ", "FAIL: flit"),
    ("known", "1'b1 | ", "trusts a stranger"),
    ("jumps", "1'b0 & ", "not heard"),
    ("content", "locked & ", "slips in the dark"),
    ("carried", "1'b0 & ", "wastes slots"),
]


def test_its_bundle_is_clean_and_its_bench_notices_planted_faults(tmp_path):
    options = {"flit_bits": 64, "frame_flits": 12, "hop_latency": 2, "replay_flits": 128}
    source = relayfab.verilog("link", tmp_path, **options).files[0]
    assert_lint_clean(tmp_path, "relayfab_link")
    assert "PASS" in run_bench(tmp_path, "relayfab_link").stdout
    right = source.read_text()
    for wire, fault, verdict in FAULTS:
        source.write_text(re.sub(rf"(\b{wire} = )([^;]*);", rf"\g<1>{fault}(\2);", right))
        assert verdict in run_bench(tmp_path, "relayfab_link").stdout


def test_line_reset_covers_a_line_clock_that_starts_after_reset(tmp_path):
    relayfab.verilog("link", tmp_path, **SMALL)
    bench = tmp_path / "tb" / "relayfab_link_tb.v"
    late = bench.read_text().replace("= !line_clk;", "= !line_clk && cycles > 50;")
    bench.write_text(late)
    assert "FAIL" in run_bench(tmp_path, "relayfab_link").stdout
    bench.write_text(late.replace("reg [0:0] line_reset = 0", "wire line_reset = cycles < 55"))
    assert "PASS" in run_bench(tmp_path, "relayfab_link").stdout


def test_it_also_elaborates_as_a_part_of_an_amaranth_design():
    assert "line__tx_clk" in rtlil.convert(hw.link(**SMALL))
