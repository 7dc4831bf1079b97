"""Link adapters' twins on a switch of fibres, each with a relay's traffic."""

import random
from collections import deque

import numpy as np

from relayfab_model.kernel.jit import kernel
from relayfab_model.link.adapter import Adapter, build_adapter, step_adapter
from relayfab_model.relay.parts.ram import Ram, RamPlan


def step_all(adapters, ram, light):
    for index in range(len(adapters)):
        step_adapter(adapters[index], ram, light, index * ram.flit_words)


_compiled = kernel(step_all)


class End:
    """`hears` is the end whose light reaches it, or None. `flips` is the chance of a bit error."""

    def __init__(self, rig, unit, number, flit):
        self.rig, self.unit, self.flit, self.stream = rig, unit, flit, random.Random(number)
        unit.own.node, unit.own.port, unit.own.epoch, unit.enable = 3000 + number, 20 + number, 9, 1
        self.hears, self.flips, self.noise, self.load, self.credit_load = None, 0, False, 0, 0
        self.fibre = deque([0] * rig.delay)
        self.forget()

    def forget(self):
        self.sent, self.got, self.credits_sent, self.credits_got = [], [], [], []
        self.sent_at, self.got_at, self.owed = [], [], 0
        self.hop = deque([None] * self.rig.parameters.hop_latency)

    def has_all_of(self, far):
        return (self.got, self.credits_got) == (far.sent, far.credits_sent)

    def be_a_relay(self):
        rig, stream, rx, tx = self.rig, self.stream, self.unit.relay_rx, self.unit.relay_tx
        if rx.channel:
            self.got.append((rig.read(rx.flit), int(rx.last), int(rx.channel)))
            self.got_at.append(rig.cycles)
            self.owed += bool(rig.packet_flits) and len(self.got) % rig.packet_flits == 0
        if rx.credit_valid:
            self.credits_got.append(int(rx.credit_cell))
        flit = (stream.getrandbits(rig.bits), stream.randrange(2), stream.randint(1, 3))
        self.hop.append(flit if self.unit.link_ready and stream.random() < self.load else None)
        flit = self.hop.popleft()
        data, tx.last, tx.channel = flit or (0, 0, 0)
        rig.ram.flits[self.flit :][: rig.bits // 16], tx.flit = rig.words(data), self.flit
        if flit:
            self.sent.append(flit)
            self.sent_at.append(rig.cycles)
        heard_of = max(len(end.credits_got) for end in rig.ends if end is not self)
        may_free = self.unit.up and len(self.credits_sent) - heard_of < rig.parameters.cells
        tx.credit_valid = may_free and (self.owed > 0 or stream.random() < self.credit_load)
        if tx.credit_valid:
            self.owed, tx.credit_cell = max(0, self.owed - 1), stream.randrange(1024)
            self.credits_sent.append(int(tx.credit_cell))

    def light(self):
        if self.noise:
            return self.stream.getrandbits(self.rig.bits)
        word = self.hears.fibre[0] if self.hears else 0
        return word ^ (self.stream.random() < self.flips) << self.stream.randrange(self.rig.bits)


class Rig:
    """The first two ends start joined. `watch` sees each cycle's light before the step.

    With `packet_flits`, an end returns a credit for each packet of so many flits.
    """

    def __init__(self, parameters, *, ends=2, delay=3, packet_flits=0, compiled=True):
        self.parameters, self.bits, self.delay = parameters, parameters.flit_bits, delay
        self.packet_flits, self.cycles, self.watch = packet_flits, 0, lambda light: None
        self._units, self._step = Adapter.array(ends), _compiled if compiled else step_all
        plan = RamPlan(self.bits // 16, payloads=True)
        self.ends = [End(self, unit, at, plan.flits(1)) for at, unit in enumerate(self._units)]
        for unit in self._units:
            build_adapter(unit, plan, parameters)
        flits = np.zeros(plan.flit_count * plan.flit_words, np.uint16)
        self.ram = Ram(np.zeros(plan.table_words, np.int32), flits, plan.flit_words, True)
        self.ends[0].hears, self.ends[1].hears = self.ends[1], self.ends[0]

    def read(self, address):
        return int.from_bytes(self.ram.flits[address:][: self.bits // 16].tobytes(), "little")

    def words(self, value):
        return np.frombuffer(value.to_bytes(self.bits // 8, "little"), np.uint16)

    def offer(self, load, credit_load):
        for end in self.ends[:2]:
            end.load, end.credit_load = load, credit_load

    def run(self, cycles):
        for _ in range(cycles):
            for end in self.ends:
                end.be_a_relay()
                end.fibre.append(self.read(end.unit.tx_data))
            light = [end.light() for end in self.ends]
            for end in self.ends:
                end.fibre.popleft()
            self.watch(light)
            self._step(self._units, self.ram, np.concatenate([self.words(word) for word in light]))
            self.cycles += 1

    def until(self, condition, most=3000):
        """Returns the cycles that it took."""
        for cycles in range(most):
            if condition():
                return cycles
            self.run(1)
        raise AssertionError(f"still waiting after {most} cycles")

    def until_up(self):
        return self.until(lambda: all(end.unit.up for end in self.ends[:2]))

    def until_delivered(self):
        self.offer(0, 0)
        self.run(self.parameters.hop_latency + 1)
        a, b = self.ends[:2]
        self.until(lambda: a.has_all_of(b) and b.has_all_of(a))
