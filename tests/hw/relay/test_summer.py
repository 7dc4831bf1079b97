"""The load summer against its twin, among neighbours that send anything."""

from collections import Counter

import numpy as np
import pytest
from support.benches import simulated

from relayfab_hw.relay.loads.summer import Summer
from relayfab_model.relay.loads import summer as twin
from relayfab_model.relay.parts.bus import Bus, offer
from relayfab_model.relay.parts.control import Control
from relayfab_model.relay.parts.ram import Ram, RamPlan
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import RelayParameters

DEGREE, FLITS, EPOCH = 4, 3, 5
LINKS, HOST = (1 << DEGREE) - 1, 1 << DEGREE


def packets(stream, kinds):
    """(data, last) for ever. Some are stale, have a tree, or are too short or too long."""
    while True:
        counts = stream.choice([0, 1, 300, 0x7FFF, 0xFFFF], (stream.choice([0, 1, 3, 3, 3, 5]), 2))
        flits = [int(low | high << 16) for low, high in counts]
        if kinds:
            header = int(stream.choice(kinds)) << wire.FORMAT.offset
            header |= (stream.random() < 0.1) << wire.ENTRIES.offset
            flits.insert(0, header | EPOCH + (stream.random() < 0.1))
        yield from ((flit, index == len(flits) - 1) for index, flit in enumerate(flits))


class Twin:
    """It is driven as a relay would drive it, and lists its ports by the RTL's names."""

    def __init__(self, stream, parent, children):
        plan = RamPlan(flit_words=2, payloads=True)
        (self.unit,), (self.control,) = twin.Summer.array(1), Control.array(1)
        self.collect_in, self.collect_out = Bus.array(2)
        parameters = RelayParameters(degree=DEGREE, flit_bits=32, load_counts=2 * FLITS)
        twin.build_summer(self.unit, plan, parameters)
        self.unit.parent, self.unit.children, self.control.epoch = parent, children, EPOCH
        kinds = [[0, 3, 3]] * DEGREE + [None] + [[0]] * DEGREE
        self.sources = [(packets(stream, each), plan.flits(1)) for each in kinds]
        self.ram = Ram(None, np.zeros(2 * plan.flit_count, np.uint16), 2, True)
        self.roll = stream.random

    def perhaps_offer(self, bus, port, source, odds):
        if not bus.valid >> port & 1 and self.roll() < odds:
            flits, at = self.sources[source]
            data, last = next(flits)
            self.ram.flits[at : at + 2] = data & 0xFFFF, data >> 16
            offer(bus, port, at, last)

    def flit(self, name, bus, port):
        if not bus.valid >> port & 1:
            return {f"{name}_{port}_valid": 0}
        low, high = self.ram.flits[bus.flit[port] :][:2].tolist()
        fields = {"valid": 1, "data": low | high << 16, "last": int(bus.last >> port & 1)}
        return {f"{name}_{port}_{field}": value for field, value in fields.items()}

    def cycle(self):
        unit, into, out = self.unit, self.collect_in, self.collect_out
        ports = {"epoch": EPOCH, "parent": unit.parent, "children": unit.children}
        ports |= {"stale": self.control.stale, "malformed": self.control.malformed}
        into.valid, ready = 0, sum((self.roll() < 0.7) << port for port in range(DEGREE + 1))
        self.perhaps_offer(unit.into, DEGREE, DEGREE, 0.5)
        for port in range(DEGREE):
            self.perhaps_offer(into, port, port, 0.4)
            self.perhaps_offer(out, port, DEGREE + 1 + port, 0.3)
            ports |= self.flit("into", into, port) | self.flit("collect_out", out, port)
        twin.divert(unit, into, self.ram)
        twin.share_channel(unit, out, ready & LINKS)
        unit.out.ready = unit.out.ready & LINKS | ready & HOST
        ports |= self.flit("into", unit.into, DEGREE) | self.flit("out", unit.out, DEGREE)
        for port in range(DEGREE + 1):
            ports[f"out_{port}_ready"] = ready >> port & 1
            ports[f"into_{port}_ready"] = unit.into.ready >> port & 1
        for port in range(DEGREE):
            ports[f"collect_out_{port}_ready"] = out.ready >> port & 1
            ports |= self.flit("collect_in", into, port)
            if ready >> port & 1:
                ports |= self.flit("out", out if out.ready >> port & 1 else unit.out, port)
        taken = unit.into.ready
        twin.step_summer(unit, self.control, out, self.ram)
        unit.into.valid &= ~taken
        out.valid &= ~out.ready
        return ports


@pytest.mark.parametrize(
    ("parent", "children"), [(0, 0b1101), (0b10, 0b101), (0b1, 0)], ids=["root", "inner", "leaf"]
)
def test_it_sums_drops_and_shares_links_as_its_twin_does(parent, children):
    model, seen = Twin(np.random.default_rng(parent), parent, children), Counter()
    with simulated(Summer(degree=DEGREE, flit_bits=32, capacity=FLITS), "icarus") as rtl:
        outputs = rtl.outputs.by_name
        for cycle in range(1000):
            ports = model.cycle()
            response = rtl.cycle(rtl.inputs.pack(dict.fromkeys(rtl.inputs.by_name, 0) | ports))
            for name in ports.keys() & outputs.keys():
                assert int(outputs[name].text(response), 2) == ports[name], (cycle, name)
            seen["sums"] += ports.get(f"out_{DEGREE}_last", 0)
            seen["contended"] += bool(model.unit.targets & model.unit.collecting)
    assert min(*seen.values(), model.control.stale, model.control.malformed) > 10
