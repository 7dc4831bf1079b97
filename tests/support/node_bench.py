"""A fabric of nodes, reached only through AXI4-Lite and AXI4-Stream."""

import cocotb
from cocotb.triggers import ClockCycles, gather

from support.bench_side import given, report
from support.node_driver import Host, bf16

LIMIT = {"timeout_time": 6, "timeout_unit": "us"}


async def power_up(dut):
    await ClockCycles(dut.n0_clk, 2)  # the bus models cannot read what is not yet reset
    """No two clocks are equal."""
    hosts = [Host(dut, f"n{number}", number) for number in range(len(given()["tables"]))]
    for host in hosts:
        host.half_period.value = 494 + 3 * host.number
        host.ports = range(host.macros["LINK_COUNT"])
        for port in host.ports:
            fibre = getattr(host, f"line_{port}_fibre")
            fibre.half_period.value = 496 + 2 * host.number + port
            fibre.words_per_error.value, fibre.slips.value = given()["words_per_error"], 0
    await ClockCycles(hosts[0].clk, 10)
    for host in hosts:
        host.rst.value = 0
        for lane in host.lanes:
            for task in (host.store_tokens, host.answer_requests, host.store_sums):
                cocotb.start_soon(task(lane))
    return hosts


async def bring_up(hosts):
    await gather(*(host.bring_up() for host in hosts))
    await gather(*(host.wait_for("CONTROL_STATUS", "UP") for host in hosts))


async def until(hosts, condition):
    while not condition():
        await ClockCycles(hosts[0].clk, 5)


async def dispatch(hosts, batch):
    """Ends at the barrier."""
    for host in hosts:
        host.give_tokens(batch)
        host.give_values(batch)
    await until(hosts, lambda: sum(len(host.chunks) for host in hosts) == batch["deliveries"])


async def combine(hosts, batch, share=1):
    for host in hosts:
        host.collect(batch)
    await until(hosts, lambda: sum(len(host.sums) for host in hosts) >= share * batch["sums"])


def sums(hosts):
    return [[[*key, values] for key, values in host.sums.items()] for host in hosts]


async def read_all(host, prefix):
    names = [name for name in host.macros if name.startswith(prefix) and name.endswith(")")]
    return {name: await host.read(name) for name in names}


@cocotb.test(**LIMIT)
async def a_batch(dut):
    """Transceivers are reset in both phases."""
    hosts, batch = await power_up(dut), given()["batches"][0]
    await bring_up(hosts)

    async def reset_a_line(host, port):
        reset, arriving = getattr(host, f"line_{port}_reset"), f"LINK_FLITS_RECEIVED({port})"
        before = await host.read(arriving)
        while await host.read(arriving) == before:
            pass
        reset.value = 1
        await ClockCycles(host.clk, 7)
        reset.value = 0

    await gather(dispatch(hosts, batch), reset_a_line(hosts[1], 0))
    await gather(combine(hosts, batch), reset_a_line(hosts[2], 1))
    counters = await gather(*(read_all(host, ("LINK", "LANE")) for host in hosts))
    assert not any(host.irq.value for host in hosts)
    report({"sums": sums(hosts), "counters": counters})


@cocotb.test(**LIMIT)
async def a_node_is_reset(dut):
    """The second batch has other values, under the same epoch and token numbers."""
    hosts, (first, second) = await power_up(dut), given()["batches"]
    await bring_up(hosts)
    await dispatch(hosts, first)
    await combine(hosts, first, share=0.2)
    hosts[2].rst.value = 1
    await ClockCycles(hosts[2].clk, 2)
    hosts[2].rst.value = 0
    await until(hosts, lambda: hosts[1].irq.value and hosts[3].irq.value)
    await ClockCycles(hosts[0].clk, 100)
    found = {"before": sums(hosts)}
    found["broken"] = [
        [await host.read(f"LINK_STATUS({port})", "BROKEN") for port in host.ports] for host in hosts
    ]

    await gather(*(host.write("CONTROL_RUN", 0) for host in hosts))
    await ClockCycles(hosts[0].clk, 5)
    for host in hosts:
        host.forget()
    await bring_up(hosts)
    await dispatch(hosts, second)
    await combine(hosts, second)
    assert not any(host.irq.value for host in hosts)
    report(found | {"after": sums(hosts)})


@cocotb.test(**LIMIT)
async def drops(dut):
    """Node 0 has the wrong epoch, and node 2's host sends a reply that nobody asked for."""
    hosts, batch = await power_up(dut), given()["batches"][0]
    await gather(*(host.bring_up(epoch=min(host.number, 1)) for host in hosts))
    hosts[0].give_tokens(batch)
    hosts[0].give_values(batch)
    await hosts[2].wait_for("CONTROL_STATUS", "UP")
    hosts[2].reply[1].send_nowait((1).to_bytes(16, "little") + bf16([1] * 4))
    while await hosts[1].read("CONTROL_STALE") < given()["chunks"]:
        pass
    found = await gather(*(read_all(host, ("LINK_DROPS", "LANE_DROPS")) for host in hosts))
    assert await hosts[2].read("CONTROL_MALFORMED") == 1
    await hosts[2].write("CONTROL_CLEAR")
    assert await hosts[2].read("LANE_DROPS(1)") == 0
    report([{name: count for name, count in each.items() if count} for each in found])
