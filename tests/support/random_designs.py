"""Units of random logic, with every operator, statement and kind of target that Amaranth has."""

import operator
import random

from amaranth import Array, Cat, Const, Mux, Shape, Signal
from amaranth.lib import memory
from amaranth.lib.wiring import In, Out

from relayfab_hw.unit import Unit

_BINARY = "add sub mul floordiv mod and_ or_ xor eq ne lt le gt ge"
BINARY = [getattr(operator, name) for name in _BINARY.split()]
UNARY = ["__neg__", "__invert__", "__abs__", "any", "all", "xor", "bool", "as_unsigned"]
NAMES = ["x", "x", "table", "unused", "in_0", "", "$signal", "a.b"]


class RandomDesign(Unit):
    def __init__(self, seed, size=24):
        self.rng, self.size = random.Random(seed), size
        inputs = {f"in_{n}": In(self.shape()) for n in range(6)}
        outputs = {f"out_{n}": Out(self.shape()) for n in range(size)}
        super().__init__(inputs | outputs)
        self.seed = seed

    def shape(self):
        return Shape(self.rng.choice([1, 1, 2, 3, 4, 5, 8, 13, 35]), self.rng.random() < 0.4)

    def signal(self):
        shape = self.shape()
        init = Const(self.rng.getrandbits(40), shape).value
        return Signal(shape, name=self.rng.choice(NAMES), init=init)

    def build(self, m):
        rng = self.rng = random.Random(self.seed)
        registers = [self.signal() for _ in range(self.size // 4)]
        self.pool = [getattr(self, f"in_{n}") for n in range(6)] + registers
        self.pool.append(self.word(m))
        for number in range(self.size):
            signals = [self.signal() for _ in range(rng.randint(1, 2))]
            self.statements(m, "comb", signals, rng.choice([0, 0, 1, 2]))
            self.pool += signals
            m.d.comb += getattr(self, f"out_{number}").eq(rng.choice([Cat(signals), self.value(3)]))
        for _ in registers:
            self.statements(m, "sync", registers, 2)

    def word(self, m):
        """Every word is written during the first cycles, and none is used before."""
        count = Signal(3)
        m.d.sync += count.eq(count + (count < 7))
        ram = m.submodules.ram = memory.Memory(shape=6, depth=4, init=[])
        write = ram.write_port(granularity=self.rng.choice([3, 6]))
        kinds = [{"domain": "comb"}, {}, {"transparent_for": [write]}]
        read = ram.read_port(**self.rng.choice(kinds))
        m.d.comb += [
            write.en.eq(Mux(count < 4, 3, self.in_0)),
            write.addr.eq(Mux(count < 4, count, self.in_1)),
            write.data.eq(self.value(1)),
            read.addr.eq(self.in_2),
        ]
        if read.domain != "comb":
            m.d.comb += read.en.eq((count < 7) | self.in_3[0])
        return Mux(count == 7, read.data, 0)

    def index(self, depth):
        return self.value(depth).as_unsigned()[: self.rng.randint(1, 4)]

    def patterns(self, value):
        digits = self.rng.choice(["01", "01", "01-"])
        count = self.rng.choice([0, 1, 1, 1, 2])
        return ["".join(self.rng.choices(digits, k=len(value))) for _ in range(count)]

    def value(self, depth):
        rng = self.rng
        if depth == 0 or rng.random() < 0.1:
            if rng.random() < 0.2:
                return Const(rng.choice([0, 1, -1, 4, rng.getrandbits(40)]), self.shape())
            return rng.choice(self.pool)
        a, below = self.value(depth - 1), depth - 1
        low, width = rng.randrange(len(a)), rng.randint(1, 6)
        makers = [
            *[lambda: rng.choice(BINARY)(a, self.value(below))] * 8,
            *[lambda: getattr(a, rng.choice(UNARY))()] * 2,
            lambda: rng.choice(BINARY)(a, a),
            lambda: a.as_signed(),
            lambda: a[low : low + width],
            lambda: a << self.index(below),
            lambda: a >> self.index(below),
            lambda: Cat(a, self.value(below)),
            lambda: a[low].replicate(width),
            lambda: Mux(self.value(below), a, self.value(below)),
            # Amaranth's simulator reads junk above the top of `~x` or `x.as_signed()`.
            lambda: (a | a).bit_select(self.index(below), width),
            lambda: (a | a).word_select(self.index(below), width),
            lambda: a[:3].matches(*self.patterns(a[:3])),
            lambda: Array(self.value(0) for _ in range(width + 1))[self.index(below)].as_value(),
        ]
        value = rng.choice(makers)()
        value = value if len(value) <= 64 else value[:64]
        if rng.random() < 0.1:
            self.pool.append(value)
        return value

    def target(self, signals):
        rng = self.rng
        a = rng.choice(signals)
        low, width = rng.randrange(len(a)), rng.randint(1, 6)
        makers = [
            *[lambda: a] * 5,
            lambda: a[low : low + width],
            lambda: Cat(signals)[low:],
            lambda: a.bit_select(self.in_4.as_unsigned()[:3], width),
            lambda: a.word_select(self.in_5.as_unsigned()[:2], width),
            lambda: Array(signals)[self.in_3.as_unsigned()[:2]],
        ]
        return rng.choice(makers)()

    def statements(self, m, domain, signals, depth):
        rng = self.rng
        for _ in range(rng.randint(1, 2)):
            kind = rng.choice(["assign", "if", "switch"]) if depth else "assign"
            if kind == "assign":
                m.d[domain] += self.target(signals).eq(self.value(rng.randint(0, 3)))
            elif kind == "if":
                for arm in [m.If] + [m.Elif] * rng.randint(0, 2):
                    with arm(self.value(1)[: rng.randint(1, 2)]):
                        self.statements(m, domain, signals, depth - 1)
                with m.Else():
                    if rng.random() < 0.5:
                        self.statements(m, domain, signals, depth - 1)
            else:
                with m.Switch(test := self.index(1)):
                    for _ in range(rng.randint(1, 6)):
                        with m.Case(*self.patterns(test)):
                            if rng.random() < 0.8:
                                self.statements(m, domain, signals, 0)
                    with m.Default():
                        if rng.random() < 0.5:
                            self.statements(m, domain, signals, depth - 1)
