import json
import random
import subprocess

import numpy as np
import pytest
from support.benches import simulated

import relayfab
from relayfab_hw.optical.ocs import Ocs
from relayfab_model.kernel.record import columns
from relayfab_model.optical import controller as twin
from relayfab_model.optical.ocs import Ocs as OcsTwin
from relayfab_model.optical.port_map import map_ports
from relayfab_model.spec.optical import FaultKind, OcsParameters, State
from relayfab_sim.lockstep import Lockstep
from relayfab_sim.taps import controller_view, split_name
from relayfab_sim.tools import require_tool

PARAMETERS = OcsParameters(degree=3, flit_bits=32, levels=2, timer_bits=8)


class Bench:
    """The twin in plain Python, held to the RTL in every cycle."""

    def __init__(self, rtl, waveform):
        self.rtl, self.lockstep = rtl, Lockstep(rtl, waveform)
        self.records = OcsTwin.array(1)
        self.unit, self.ports = self.records[0].controller, self.records[0].ports
        self.table = twin.Entry.array(1 << PARAMETERS.table_bits)
        twin.build_controller(self.unit, PARAMETERS)
        self.views = {
            port.name: self._view(port.name) for port in (*rtl.inputs.ports, *rtl.outputs.ports)
        }

    def _view(self, name):
        _, group, index, field = split_name(name)
        own = controller_view(columns(self.records)["controller"], 0, name)
        if own is not None:
            return own
        return columns(self.records)["ports"][group][field.replace("data", "flit")][0, index:]

    def cycle(self, **inputs):
        for name, value in inputs.items():
            self.views[name][0] = value
        map_ports(self.ports, self.unit)
        values = {name: int(view[0]) for name, view in self.views.items()}
        self.lockstep.check(self.rtl.inputs.pack(values), self.rtl.outputs.pack(values))
        twin.step_controller(self.unit, self.table)
        self.unit.change.valid = self.unit.table.write = 0
        return State(self.unit.state)

    def load(self, entries):
        for address, entry in entries:
            fields = zip(twin.Entry.__annotations__, entry, strict=True)
            self.cycle(table_write=1, table_address=address, **{f"table_{k}": v for k, v in fields})

    def greet(self, port, position, far_port, epoch, running=1):
        word = position << 10 | far_port << 5 | running << 4 | epoch
        return {f"rx_{port}_channel": 0, f"rx_{port}_last": 1, f"rx_{port}_data": word}

    def until(self, state):
        return next(count for count in range(1, 999) if self.cycle() == state)


@pytest.fixture
def bench(simulator, tmp_path):
    with simulated(Ocs(PARAMETERS), simulator) as rtl:
        yield Bench(rtl, tmp_path / "ocs.vcd")


def test_it_matches_its_twin_among_unruly_neighbours(bench):
    stream = random.Random(0)
    draw = stream.randrange
    bench.load(
        (address, (draw(3), draw(2), draw(2), draw(1 << 20), draw(4) > 0))
        for address in range(1 << PARAMETERS.table_bits)
    )
    states, kinds, neighbours = set(), set(), [(0, 0)] * 3
    for _ in range(5000):
        inputs = {"proceed": draw(8) == 0, "host_busy": draw(2)}
        if draw(60) == 0:
            inputs |= {f"change_{name}": draw(2) for name in ("spare", "abort", "settle", "epoch")}
            inputs |= {"change_valid": 1, "change_level": draw(4), "change_position": draw(4096)}
            inputs |= {"change_ports": draw(8) | draw(8)}
            inputs |= {f"timeouts_{name}": draw(9) for name in twin.Timeouts.__annotations__}
        for port in range(3):
            if draw(40) == 0:
                neighbours[port] = (draw(2), draw(2))
            epoch = bench.unit.current.epoch ^ (draw(50) == 0)
            inputs |= bench.greet(port, *neighbours[port], epoch, draw(4) == 0)
            for side in ["relay_tx"] + ["rx"] * (draw(3) == 0):
                channel = draw(4) if side == "relay_tx" or draw(10) == 0 else 1
                inputs |= {
                    f"{side}_{port}_channel": channel,
                    f"{side}_{port}_data": draw(1 << 32) * bool(channel),
                    f"{side}_{port}_last": draw(2) * bool(channel),
                    f"{side}_{port}_credit_valid": draw(2),
                    f"{side}_{port}_credit_cell": draw(1024),
                }
        states.add(bench.cycle(**inputs))
        kinds |= {int(fault.kind) for fault in bench.unit.fault[:3]}
    assert (states, kinds) == (set(State), set(FaultKind))


def test_it_names_the_switch_maps_its_ports_and_gives_up_a_drain_that_never_ends(bench):
    address = PARAMETERS.address
    bench.load(
        [
            (address(1, 0, 0), (2, 7, 1, 40, 0)),
            (address(1, 1, 0), (0, 8, 0, 41, 1)),
            (address(1, 1, 1), (0, 9, 0, 41, 1)),
            (address(1, 1, 2), (0, 10, 0, 42, 0)),
            (address(1, 2, 0), (1, 11, 2, 43, 0)),
        ]
    )
    times = {"timeouts_drain": 30, "timeouts_dark": 5, "timeouts_settle": 200, "timeouts_listen": 9}
    bench.cycle(change_valid=1, change_level=1, change_ports=7, change_settle=1, **times)
    assert (bench.until(State.SETTLE), bench.unit.drive_split) == (7, 1)
    assert bench.until(State.LISTEN) == 201
    bench.cycle(**bench.greet(0, 7, 1, 0), **bench.greet(1, 10, 0, 0), **bench.greet(2, 99, 2, 0))
    bench.until(State.RUN)
    assert [tuple(fault)[:2] for fault in bench.unit.fault[:3]] == [
        (FaultKind.NONE, 0),
        (FaultKind.STUCK, 42),
        (FaultKind.MISCABLED, 43),
    ]
    bench.cycle(relay_tx_2_channel=1, relay_tx_2_data=77)
    assert (bench.unit.port_enable, bench.unit.link_ready, bench.ports.tx[0].flit) == (4, 4, 77)

    bench.cycle(change_valid=1, change_level=0, host_busy=1, proceed=1)
    assert bench.until(State.RUN) == 31
    assert (bench.unit.drain_timed_out, bench.unit.drive_split, bench.unit.linked) == (1, 1, 1)
    bench.cycle(rx_0_last=0, rx_0_data=0)
    assert (bench.unit.fault[0].kind, bench.unit.port_enable) == (FaultKind.LOST, 0)


_REAL_SWITCH = """
module top;
  reg clk = 0, rst = 1, go = 0;
  wire [3:0] state;
  integer cycles = 0;
  relayfab_ocs unit(.clk(clk), .rst(rst), .change_valid(go), .change_settle(1'b1),
                    .timeouts_settle(32'd6250000), .state(state));
  always #1 clk = !clk;
  always @(posedge clk) begin
    {go, rst} <= {rst, 1'b0};
    if (state == 5) cycles <= cycles + 1;
    if (state == 6) begin $display("settled after %0d", cycles); $finish; end
  end
endmodule
"""


def test_the_exported_unit_waits_out_a_real_8_ms_switch(tmp_path):
    relayfab.verilog("ocs", tmp_path, degree=2, flit_bits=32)
    (tmp_path / "top.v").write_text("`timescale 1ns / 1ps\n" + _REAL_SWITCH)
    tool = require_tool("verilator")
    build = [tool.program, "--binary", "-Wno-PINMISSING", "--top", "top", "top.v", "relayfab_ocs.v"]
    options = {"cwd": tmp_path, "env": tool.environment(), "check": True, "capture_output": True}
    subprocess.run(build, **options)
    assert b"settled after 6250001" in subprocess.run(["obj_dir/Vtop"], **options).stdout


def test_the_exported_tables_name_each_positions_neighbours_in_logical_order(tmp_path):
    _, tables = relayfab.verilog("ocs", tmp_path, topology="splittable:16,degree=4").files
    document = json.loads(tables.read_text())
    assert (document["format_version"], document["group_sizes"]) == (1, [8, 16])
    for level, groups in enumerate(("8+8", "16")):
        links = relayfab.route(
            "uniform", f"splittable:16,degree=4,groups={groups}", policy="minhop"
        ).links
        for position, rows in enumerate(document["positions"]):
            first = sorted(row[1:3] for row in rows if (row[0] >> 3, row[0] & 1) == (level, 0))
            assert np.array_equal([far for _, far in first], links[links[:, 0] == position, 1])
