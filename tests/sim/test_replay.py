"""The replayed testbench, on a unit that has a second clock and needs a long reset."""

import pytest
from amaranth import ResetSignal
from amaranth.lib.wiring import In, Out
from support.programs import run_bench

from relayfab_hw.logic import delayed
from relayfab_hw.unit import Unit, local_domain
from relayfab_sim.testbenches.replay import VectorWriter
from relayfab_sim.verification.waves import Waves
from relayfab_synth.bundle import write_bundle
from relayfab_synth.verilog import to_verilog

TOP = "relayfab_counter"


class Counter(Unit):
    """It counts on another clock, and the reset takes two cycles to reach it."""

    def __init__(self):
        super().__init__({"line_clk": In(1), "step": In(4), "count": Out(70)})

    def build(self, m):
        late = delayed(m, "reset", ResetSignal(), 2, reset=False)
        local_domain(m, "line", clock=self.line_clk, reset=late & ResetSignal())
        m.d.line += self.count.eq(self.count + (self.step << 62))


@pytest.mark.parametrize(
    ("reset_cycles", "verdict"), [(3, "PASS: 10 cycles"), (2, "FAIL: cycle 0")]
)
def test_it_drives_every_clock_and_holds_each_reset(reset_cycles, verdict, tmp_path):
    unit, counts = Counter(), [3 * cycle << 62 for cycle in range(5)]
    writer = VectorWriter(unit, reset_cycles=reset_cycles)
    for _ in range(2):
        for count in counts:
            writer.add_ports({"line_clk": 0, "step": 3, "count": count})
        writer.reset()
    bench = writer.testbench(TOP)
    write_bundle(tmp_path, unit, to_verilog(unit, TOP), {}, bench)
    assert verdict in run_bench(tmp_path, TOP).stdout
    waves = Waves(*bench)
    assert (waves["count"].tolist(), waves.resets.tolist()) == (2 * counts, [1] * 5 + [2] * 5)
