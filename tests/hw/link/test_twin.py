import pytest
from amaranth import ClockSignal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from support.benches import simulated
from support.link_twins import Rig

from relayfab_hw.link.adapter import LinkAdapter
from relayfab_hw.unit import Unit, expose
from relayfab_model.spec.link import LinkParameters
from relayfab_sim.lockstep import Lockstep

FLAGS = ("link_ready", "locked", "up", "broken", "stranger", "heard", "bad_frame", "replayed")


class OnOneClock(Unit):
    def __init__(self, parameters):
        self._adapter = LinkAdapter(parameters, epochs=True)
        self._core = {k: v for k, v in self._adapter.signature.members.items() if k != "line"}
        bits = parameters.flit_bits
        line = {"reset": In(1), "rx_data": In(bits), "tx_data": Out(bits), "rx_slip": Out(1)}
        super().__init__(wiring.Signature(self._core | line))

    def build(self, m):
        adapter = m.submodules.adapter = self._adapter
        adapter.also_reset_by(self.reset)
        expose(m, self, adapter, list(self._core))
        line = adapter.line
        m.d.comb += [
            *(clock.eq(ClockSignal()) for clock in (line.tx_clk, line.rx_clk)),
            *(always.eq(1) for always in (line.tx_ready, line.rx_valid)),
            line.rx_data.eq(self.rx_data),
            self.tx_data.eq(line.tx_data),
            self.rx_slip.eq(line.rx_slip),
        ]


def ports(rig, light):
    """Of the first end, by their names in the Verilog."""
    unit = rig.ends[0].unit
    values = {name: unit[name] for name in (*FLAGS, "reset", "enable", "rx_slip")}
    for name in ("own", "peer", "relay_tx", "relay_rx"):
        values |= {f"{name}_{field}": unit[name][field] for field in unit[name].dtype.names}
    for name in ("relay_tx", "relay_rx"):
        values[f"{name}_data"] = rig.read(unit[name].flit) if unit[name].channel else 0
    return values | {"rx_data": light[0], "tx_data": rig.read(unit.tx_data)}


def eventful_life(rig):
    a, b, c = rig.ends
    frame = rig.parameters.frame.words

    def busy(frames):
        rig.run(frames * frame + 40)

    def restart_both():
        rig.offer(0, 0)
        a.unit.enable = b.unit.enable = 0
        busy(1)
        for end in (a, b):
            end.forget()
            end.unit.enable, end.unit.own.epoch = 1, end.unit.own.epoch + 1
        rig.until_up()
        rig.offer(1, 0.05)
        busy(1)

    rig.until_up()
    rig.offer(1, 0.3)
    busy(2)
    rig.offer(0.8, 0.05)
    a.flips = b.flips = 0.3 / frame
    busy(12)
    a.flips = b.flips = 0
    for dark_cycles, lit_by in [(1, b), (9 * frame, c), (frame // 2, b)]:
        a.hears = None
        rig.run(dark_cycles)
        a.hears = lit_by
        busy(4)
    rig.until_delivered()
    assert len(a.got) > 50
    assert len(a.credits_got) > 1

    rig.offer(1, 0.05)
    busy(1)
    for cycles in (1, 7):
        a.unit.reset = 1
        rig.run(cycles)
        a.unit.reset = 0
        busy(1)
    rig.until(lambda: b.unit.broken)
    restart_both()
    b.unit.enable = 0
    rig.until(lambda: a.unit.broken)
    a.noise = True
    rig.until(lambda: a.unit.rx_slip)
    a.noise = False
    restart_both()
    rig.until_delivered()


@pytest.mark.parametrize(
    "options",
    [
        {"flit_bits": 32, "frame_flits": 13, "replay_flits": 32, "hop_latency": 3, "cells": 3},
        {"flit_bits": 48, "frame_flits": 5, "replay_flits": 64, "cells": 1},
        {"flit_bits": 128, "hop_latency": 2},
        {"flit_bits": 1024, "frame_flits": 9, "replay_flits": 64},
    ],
    ids=lambda options: options["flit_bits"],
)
def test_it_matches_its_twin_in_every_cycle(options, tmp_path):
    rig, seen = Rig(LinkParameters(**options), ends=3), set()
    with simulated(OnOneClock(rig.parameters), "icarus") as rtl:
        for _ in range(8):
            rtl.cycle(rtl.inputs.pack(dict.fromkeys(rtl.inputs.by_name, 0) | {"reset": 1}))
        lockstep = Lockstep(rtl, tmp_path / "link.vcd")

        def watch(light):
            values = ports(rig, light)
            lockstep.check(rtl.inputs.pack(values), rtl.outputs.pack(values))
            seen.update(flag for flag in FLAGS if values[flag])

        rig.watch = watch
        eventful_life(rig)
    assert seen == set(FLAGS)
