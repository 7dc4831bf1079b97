"""The builder works in steps. A step is one cycle, or several with registers across its logic.

In a step of several cycles, the state changes only on the last, the `tick`. A cut's register loads
in every cycle, so its value has settled by then if no path crosses more cuts than the step has
other cycles. Paths need not cross equally many, and every path is timed as a single cycle.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Self, TypeVar

from amaranth import Const, Module, Signal, Value
from amaranth.lib import memory, wiring

from relayfab_hw import logic
from relayfab_hw.routing.parts.sizes import Sizes
from relayfab_hw.unit import Unit

Part = TypeVar("Part", bound=Unit)


@dataclass
class _Domain:
    module: Module
    name: str
    driven: list[Value] = field(default_factory=list)

    def __iadd__(self, assignments: Any) -> Self:
        listed = assignments if isinstance(assignments, list) else [assignments]
        self.module.d[self.name] += listed
        self.driven += [each.lhs for each in listed]
        return self


class Stepper:
    """A `Module` whose registers, state machines and memories move only on `tick`, if it has one.

    What is added to the module itself, `always`, moves in every cycle.
    """

    def __init__(self, always: Module, tick: Value | None) -> None:
        self.always, self._tick = always, tick
        self.d = SimpleNamespace(comb=_Domain(always, "comb"), sync=_Domain(always, "sync"))
        self.If, self.Elif, self.Else = always.If, always.Elif, always.Else
        self.FSM, self.State = always.FSM, always.State

    def hold_registers(self) -> None:
        """Last, so that it overrides all else. Synthesis then finds each register's enable."""
        if self._tick is not None:
            with self.If(~self._tick):
                self.always.d.sync += [each.eq(each) for each in self.d.sync.driven]

    def go_to(self, state: str) -> None:
        if self._tick is None:
            self.always.next = state
        else:
            with self.If(self._tick):
                self.always.next = state

    def on_tick(self, condition: Value) -> Value:
        return condition if self._tick is None else condition & self._tick

    def cut(self, name: str, value: Value) -> Signal:
        """The same value by the end of the step. It must follow from the state alone."""
        if self._tick is None or isinstance(value, Const):
            return logic.named(self.always, name, value)
        register = Signal(Value.cast(value).shape(), name=f"{name}_cut", reset_less=True)
        self.always.d.sync += register.eq(value)
        return register

    def add(self, name: str, part: Part) -> Part:
        self.always.submodules[name] = part
        if self._tick is not None:
            self.d.comb += part.tick.eq(self._tick)
        return part

    def table(
        self, name: str, *, depth: int, write: Value, address: Value, value: Value
    ) -> memory.Memory:
        enable = self.on_tick(write)
        return logic.table(
            self.always, name, depth=depth, write=enable, address=address, value=value
        )

    def read(self, ram: memory.Memory, address: Value, *, when: Value | None = None) -> Value:
        """In the next step, and held until a step `when` it reads again."""
        enable = self.on_tick(Const(1) if when is None else when)
        return logic.read(self.always, ram, address, when=enable)


class SteppedUnit(Unit):
    """Where its description speaks of a cycle, that is a step."""

    def __init__(self, sizes: Sizes, members: Mapping[str, wiring.Member]) -> None:
        self._sizes = sizes
        super().__init__({**members, **({"tick": wiring.In(1)} if sizes.is_staged else {})})

    def build(self, m: Module) -> None:
        stepper = Stepper(m, self.tick if self._sizes.is_staged else None)
        self.build_step(stepper)
        stepper.hold_registers()

    def build_step(self, m: Stepper) -> None:
        raise NotImplementedError
