"""Two link adapters, each under a stand-in for a relay that keeps to a relay's timing."""

import random
from collections import deque

import cocotb
from cocotb.simtime import get_sim_time
from cocotb.triggers import ClockCycles, RisingEdge

from support.bench_side import Copy, given, report


class End(Copy):
    """`sent` and `got` list flits, and `credits_sent` and `credits_got` cells."""

    def __init__(self, dut, name):
        super().__init__(dut, name)
        self.stream, self.settings = random.Random(name), given()
        self.load, self.credit_load, self.far = 0, 0, None
        self.forget()

    def forget(self):
        self.sent, self.got, self.credits_sent, self.credits_got = [], [], [], []
        self.sent_at, self.got_at, self.replays, self.bad_frames = [], [], 0, 0
        self.hop = deque([None] * (self.settings["hop_latency"] - 1))

    async def be_a_relay(self):
        edge, stream = RisingEdge(self.clk), self.stream
        flit_out = (self.relay_tx_data, self.relay_tx_last, self.relay_tx_channel)
        flit_in = (self.relay_rx_data, self.relay_rx_last, self.relay_rx_channel)
        while True:
            await edge
            if self.relay_rx_channel.value != 0:
                self.got.append(tuple(int(port.value) for port in flit_in))
                self.got_at.append(get_sim_time("ps"))
            if self.relay_rx_credit_valid.value:
                self.credits_got.append(int(self.relay_rx_credit_cell.value))
            self.replays += int(self.replayed.value)
            self.bad_frames += int(self.bad_frame.value)

            flit = (stream.getrandbits(len(flit_out[0])), stream.randrange(2), stream.randint(1, 3))
            chosen = self.link_ready.value and stream.random() < self.load
            self.hop.append(flit if chosen else None)
            flit = self.hop.popleft()
            for port, value in zip(flit_out, flit or (0, 0, 0), strict=True):
                port.value = value
            if flit:
                self.sent.append(flit)
                self.sent_at.append(get_sim_time("ps"))
            # A cell is freed once, until the far end has heard of it.
            unheard = len(self.credits_sent) - len(self.far.credits_got)
            frees = unheard < self.settings["cells"] and stream.random() < self.credit_load
            self.relay_tx_credit_valid.value = frees
            if frees:
                self.credits_sent.append(stream.randrange(1024))
                self.relay_tx_credit_cell.value = self.credits_sent[-1]

    def has_a_prefix(self):
        far = self.far
        return (self.got, self.credits_got) == (
            far.sent[: len(self.got)],
            far.credits_sent[: len(self.credits_got)],
        )

    def has_everything(self):
        return (self.got, self.credits_got) == (self.far.sent, self.far.credits_sent)


async def until(end, condition, cycles):
    for _ in range(cycles // 10):
        if condition():
            return
        await ClockCycles(end.clk, 10)
    raise AssertionError(f"still waiting after {cycles} cycles")


async def pulse(end, port, cycles, level=1):
    port.value = level
    await ClockCycles(end.clk, cycles)
    port.value = 1 - level


async def start(dut):
    """`half_periods` are of a's core, b's core, and the line from each."""
    a, b, settings = End(dut, "a"), End(dut, "b"), given()
    a.far, b.far = b, a
    clocks = (a.half_period, b.half_period, a.line_fibre.half_period, b.line_fibre.half_period)
    for clock, half_period in zip(clocks, settings.get("half_periods", [500] * 4), strict=True):
        clock.value = half_period
    for number, end in enumerate((a, b)):
        end.own_node.value, end.own_port.value, end.enable.value = 3000 + number, 20 + number, 1
        for name, value in settings.get("fibre", {}).items():
            getattr(end.line_fibre, name).value = value
    await ClockCycles(a.clk, 10)
    for end in (a, b):
        end.rst.value = 0
        cocotb.start_soon(end.be_a_relay())
    await until(a, lambda: a.up.value and b.up.value, 20_000)
    return a, b


def offer(ends, load, credit_load):
    for end in ends:
        end.load, end.credit_load = load, credit_load


async def finish(a, b):
    offer((a, b), 0, 0)
    await ClockCycles(a.clk, 20)
    await until(a, lambda: a.has_everything() and b.has_everything(), 4000)
    await ClockCycles(a.clk, 100)
    for end in (a, b):
        assert end.has_everything()
        assert not end.broken.value
    report(
        {
            end.name: {
                "flits": len(end.got),
                "credits": len(end.credits_got),
                "replays": end.replays,
                "bad_frames": end.bad_frames,
                "peer": [int(end.peer_node.value), int(end.peer_port.value)],
                "span_ps": end.got_at[-1] - end.got_at[0],
                "latencies_ps": [g - s for g, s in zip(end.got_at, end.far.sent_at, strict=True)],
            }
            for end in (a, b)
        }
    )


@cocotb.test()
async def traffic(dut):
    a, b = await start(dut)
    offer((a, b), *given()["loads"])
    await ClockCycles(a.clk, given()["cycles"])
    await finish(a, b)


@cocotb.test()
async def outages(dut):
    """Each kind comes at each end, under full load; and once more when nothing follows it."""
    a, b = await start(dut)

    async def reset_transceiver(end, cycles):
        clock = end.line_fibre.stopped
        cocotb.start_soon(pulse(end, clock, cycles))
        await pulse(end, end.line_reset, cycles // 2)

    async def go_dark(end):
        await pulse(end, end.line_fibre.dark, 150)
        assert not end.far.up.value

    for load, end, outage in [
        (1, a, lambda end: pulse(end, end.line_reset, 2)),
        (1, b, lambda end: pulse(end, end.line_reset, 37)),
        (1, a, lambda end: reset_transceiver(end, 60)),
        (1, b, lambda end: pulse(end, end.line_fibre.noise, 150)),
        (1, a, go_dark),
        (0, a, lambda end: pulse(end, end.line_reset, 5)),
    ]:
        offer((a, b), 1, 0.1)
        await ClockCycles(a.clk, 50)
        offer((a, b), load, load / 10)
        sent = len(end.sent)
        await outage(end)
        await until(a, lambda end=end, sent=sent: len(end.far.got) >= sent, 20_000)
        await until(a, lambda: a.up.value and b.up.value, 20_000)
    await finish(a, b)


@cocotb.test()
async def reset_of_a_core(dut):
    """The far end may hear nothing of the reset itself, when `noise` hides it."""
    a, b = await start(dut)
    offer((a, b), 1, 0.1)
    await ClockCycles(a.clk, 200)
    offer((a,), 1, 0)
    hidden = cocotb.start_soon(pulse(a, a.line_fibre.noise, given()["noise_cycles"]))
    await (pulse(a, a.rst, 1) if given()["by"] == "rst" else pulse(a, a.enable, 1, level=0))
    await hidden
    got = len(a.got)
    await until(a, lambda: b.broken.value, 20_000)
    await ClockCycles(a.clk, 200)
    assert a.has_a_prefix()
    assert b.has_a_prefix()
    assert len(a.got) == got
    assert [int(port.value) for port in (a.up, b.up, a.link_ready, b.link_ready)] == [0] * 4

    offer((a, b), 0, 0)
    await pulse(b, b.enable, 10, level=0)
    a.forget()
    b.forget()
    await until(a, lambda: a.up.value and b.up.value, 20_000)
    offer((a, b), 1, 0.1)
    await ClockCycles(a.clk, 200)
    await finish(a, b)


@cocotb.test()
async def listen(dut):
    """Reports the words on a's line, and what its relay sent."""
    words = []

    async def record():
        await ClockCycles(dut.a_line_tx_clk, 5)  # for the reset to reach it
        while True:
            await RisingEdge(dut.a_line_tx_clk)
            words.append(int(dut.a_line_tx_data.value))

    cocotb.start_soon(record())
    a, b = await start(dut)
    offer((a, b), 0.8, 0.1)
    await ClockCycles(a.clk, 150)
    await finish(a, b)
    report({"words": words, "flits": a.sent, "credits": a.credits_sent})
