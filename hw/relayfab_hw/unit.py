"""Components that become one Verilog module however often they are used."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from amaranth import ClockDomain, ClockSignal, Instance, Module, ResetInserter, ResetSignal, Value
from amaranth.lib import data, wiring


class Unit(wiring.Component):
    """Two units of one class, made with equal arguments, must be the same circuit."""

    clocked = True
    identity: tuple[object, ...]
    own_reset: Value | None = None
    _MustUse__silence = True  # the export calls `build`, which Amaranth does not see as use

    def __new__(cls, *arguments: object, **options: object) -> Self:
        unit: Self = super().__new__(cls, src_loc_at=1)
        unit.identity = (cls, repr(arguments), repr(sorted(options.items())))
        return unit

    def __getattr__(self, name: str) -> Any:
        """Ports are made from the signature; this tells mypy so."""
        raise AttributeError(f"{type(self).__name__} has no port {name!r}")

    def also_reset_by(self, reset: Value) -> None:
        """For this instance alone."""
        self.own_reset = reset

    def build(self, m: Module) -> None:
        raise NotImplementedError

    def elaborate(self, platform: object) -> Module | Instance:
        if isinstance(platform, ModuleLibrary):
            return platform.instance(self)
        m = Module()
        self.build(m)
        return m if self.own_reset is None else ResetInserter(self.own_reset)(m)


def local_domain(m: Module, name: str, *, clock: Value, reset: Value) -> None:
    """A further clock, from an ordinary input port, whose name ends in `_clk`."""
    domain = ClockDomain(name, local=True)
    m.domains += domain
    m.d.comb += [domain.clk.eq(clock), domain.rst.eq(reset)]


def _paired(unit: Unit, other: Any, names: Sequence[str]) -> Iterator[tuple[bool, Value, Value]]:
    """(is an input of `unit`, its port, the port of that name in `other`)."""
    signature = wiring.Signature({name: unit.signature.members[name] for name in names})
    for (_, member, own), (_, _, others) in zip(
        signature.flatten(unit), signature.flatten(other), strict=True
    ):
        yield member.flow == wiring.In, Value.cast(own), Value.cast(others)


def expose(m: Module, outer: Any, inner: Unit, names: Sequence[str]) -> None:
    """Makes these ports of `inner` the ports of the same names in `outer`."""
    for is_input, own, others in _paired(inner, outer, names):
        m.d.comb += own.eq(others) if is_input else others.eq(own)


def join(m: Module, sink: Unit, source: Unit, names: Sequence[str]) -> None:
    """Drives these inputs of `sink` from the outputs of the same names."""
    m.d.comb += [own.eq(others) for _, own, others in _paired(sink, source, names)]


def verilog_ports(unit: Unit) -> Iterator[tuple[str, bool, Value]]:
    """(name, is an input, value), with a port for each field of a structure."""
    for path, member, port in unit.signature.flatten(unit):
        name = "_".join(str(part) for part in path if part != "payload")
        if isinstance(member.shape, data.StructLayout):
            for field in member.shape.members:
                yield f"{name}_{field}", member.flow == wiring.In, Value.cast(port[field])
        else:
            yield name, member.flow == wiring.In, Value.cast(port)


class ModuleLibrary:
    """As the platform, it turns each unit into an instance, and lists the modules to emit."""

    def __init__(self, top: str) -> None:
        self.top = top
        self.modules: dict[str, Unit] = {}
        self._names: dict[tuple[object, ...], str] = {}

    def _name(self, unit: Unit) -> str:
        if unit.identity not in self._names:
            words = "".join(f"_{c.lower()}" if c.isupper() else c for c in type(unit).__name__)
            if ".dma." in type(unit).__module__ and words != "_dma":
                words = f"_dma{words}"  # the relay has a reader, a sender and a collector too
            variants = sum(identity[0] is type(unit) for identity in self._names)
            name = self.top + words + (f"_{variants + 1}" if variants else "")
            self._names[unit.identity] = name
            self.modules[name] = unit
        return self._names[unit.identity]

    def instance(self, unit: Unit) -> Instance:
        ports = [("i" if into else "o", name, value) for name, into, value in verilog_ports(unit)]
        if unit.clocked:
            reset = ResetSignal() if unit.own_reset is None else ResetSignal() | unit.own_reset
            ports = [("i", "clk", ClockSignal()), ("i", "rst", reset), *ports]
        return Instance(self._name(unit), *ports)
