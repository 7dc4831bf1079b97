"""The twin is held to the RTL in tests/hw/link, so these figures are the RTL's too."""

import pytest
from support.link_twins import Rig

from relayfab_model.spec.link import LinkParameters

SMALL = LinkParameters(flit_bits=48, frame_flits=5, replay_flits=64)


@pytest.mark.parametrize(
    ("bits", "slots", "words", "credit_slots"),
    [(32, 61, 70, 1), (128, 63, 66, 0), (256, 32, 33, 0), (512, 64, 65, 0), (1024, 64, 65, 0)],
)
def test_a_full_line_is_idle_only_for_its_trailers(bits, slots, words, credit_slots):
    parameters, delay = LinkParameters(flit_bits=bits), 10
    rig = Rig(parameters, delay=delay, packet_flits=57)
    bring_up = rig.until_up()
    rig.offer(1, 0)
    rig.run(1400)
    a, b = rig.ends
    before = len(a.got)
    rig.run(30 * words)
    share = (len(a.got) - before) / (30 * words)
    rig.until_delivered()
    latency = max(got - sent for got, sent in zip(a.got_at, b.sent_at, strict=True)) - delay
    print(f"{bits} bits: share {share:.4f}, latency {latency}, up after {bring_up} cycles")
    assert parameters.payload_share == slots / words
    assert share == pytest.approx(slots / words * 57 / (57 + credit_slots), abs=0.001)
    assert 0 <= parameters.latency_cycles - latency <= 4


@pytest.mark.parametrize(("bits", "hop_latency"), [(32, 1), (128, 4), (512, 1)])
def test_a_replay_buffer_of_a_round_trip_keeps_the_full_rate(bits, hop_latency):
    parameters = LinkParameters(flit_bits=bits, hop_latency=hop_latency)
    delay = (parameters.replay_flits - parameters.turnaround_cycles) // 2
    rig, cycles = Rig(parameters, delay=delay), 16 * parameters.frame.words
    rig.until_up()
    rig.offer(1, 0)
    rig.run(1400)
    before = len(rig.ends[0].got)
    rig.run(cycles)
    assert len(rig.ends[0].got) - before == 16 * parameters.frame_flits


def test_credits_that_come_in_every_cycle_neither_wait_long_nor_stop_the_flits():
    rig = Rig(LinkParameters(flit_bits=256))
    rig.until_up()
    rig.offer(1, 1)
    rig.run(1000)
    assert min(len(rig.ends[0].credits_got), len(rig.ends[0].got)) > 300
    rig.until_delivered()


@pytest.mark.parametrize("parameters", [SMALL, LinkParameters(flit_bits=256)], ids=["48", "256"])
def test_it_hears_soon_after_light_returns_whatever_the_frame_phase(parameters):
    rig, longest = Rig(parameters, ends=3), 0
    a, b, c = rig.ends
    words = parameters.frame.words
    c.unit.reset = 1
    rig.until_up()
    c.unit.reset = 0
    rig.run(30)
    rig.offer(0.03, 0)
    for dark in (*range(1, 2 * words), *range(9 * words, 10 * words, 3)):
        for lit_by in (c, b):
            a.hears = None
            rig.run(dark)
            a.hears, node = lit_by, lit_by.unit.own.node
            cycles = rig.until(lambda node=node: a.unit.heard and a.unit.peer.node == node)
            longest = max(longest, cycles)
    print(f"frames of {words} words: heard after {longest} cycles at most")
    assert longest <= parameters.lock_cycles <= 4 * words
    rig.until_delivered()


def test_noise_never_locks_it_and_darkness_never_makes_it_slip():
    rig, seen = Rig(SMALL), []
    a, unit = rig.ends[0], rig.ends[0].unit
    rig.watch = lambda light: seen.append((unit.locked | unit.heard, unit.rx_slip))
    a.hears = None
    rig.run(1000)
    assert set(seen) == {(0, 0)}
    a.noise = True
    rig.run(3000)
    assert set(seen) == {(0, 0), (0, 1)}


@pytest.mark.parametrize("differs_in", ["node", "port", "epoch"])
def test_a_stranger_with_a_link_of_its_own_changes_nothing(differs_in):
    rig = Rig(SMALL, ends=4)
    a, b, c, d = rig.ends
    c.hears, d.hears = d, c
    for field in ("node", "port", "epoch"):
        c.unit.own[field] = b.unit.own[field] + (field == differs_in)
    rig.until_up()
    a.hears, b.hears, a.load, c.load, d.load = c, None, 1, 1, 1
    rig.run(200)
    assert (a.unit.stranger, a.unit.locked, a.unit.up, a.got) == (1, 1, 0, [])
    c.unit.enable = 0
    rig.run(100)
    a.hears, b.hears = b, a
    rig.until_up()
    rig.offer(1, 0.1)
    rig.run(100)
    rig.until_delivered()
    assert (a.unit.stranger, a.unit.broken) == (0, 0)


def test_a_disabled_end_sends_its_present_identity_and_hears_the_other():
    rig = Rig(SMALL)
    a, b = (end.unit for end in rig.ends)
    a.enable = b.enable = 0
    for epoch in (3, 4):
        b.own.epoch = epoch
        rig.until(lambda epoch=epoch: a.heard and tuple(a.peer) == (3001, 21, epoch), 60)
    assert (a.locked, a.up) == (1, 0)


@pytest.mark.parametrize("bits", [32, 80])
def test_it_is_the_same_in_plain_python(bits):
    lines = {True: [], False: []}
    for compiled, line in lines.items():
        rig = Rig(SMALL.but(flit_bits=bits), compiled=compiled)
        rig.watch = line.append
        rig.until_up()
        rig.offer(1, 0.1)
        rig.run(100)
        rig.until_delivered()
    assert lines[True] == lines[False]
