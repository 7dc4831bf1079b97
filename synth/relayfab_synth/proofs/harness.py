# amaranth: UnusedElaboratable=no
"""What a harness is written with: free inputs, claims, and a goal for the cover trace."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from amaranth import ClockDomain, Const, Instance, Module, Mux, Signal, Value
from amaranth.back import rtlil
from amaranth.hdl import Fragment
from amaranth.lib import stream, wiring

from relayfab_hw.logic import named
from relayfab_hw.unit import Unit
from relayfab_synth.proofs.workbench import Fault, Probe, Workbench

StandIns = Mapping[type[Unit], Callable[["Harness", Module, Any], None]]

GOAL = "goal"
_MEMORY_CONTENTS = re.compile(r"^ *cell \$meminit_v2 .*?^ *end\n", re.MULTILINE | re.DOTALL)


class Harness:
    """Units, from the cycle after their reset. An input that is not driven is zero.

    Memories start with any contents, or with `zeroed_memories` at zero, which lets the solver
    drop every bit that the harness never sets.
    """

    def __init__(
        self,
        *units: Unit,
        stand_ins: StandIns | None = None,
        zeroed_memories: bool = False,
    ) -> None:
        self.m = Module()
        self.m.domains.sync = domain = ClockDomain("sync", reset_less=True)
        self.zeroed_memories = zeroed_memories
        self.claims: list[str] = []
        self._inputs, self._counts = [domain.clk], Counter[str]()
        self._units, self._probes = units, list[Probe]()
        self._stand_ins = {kind: partial(each, self) for kind, each in (stand_ins or {}).items()}

    def numbered(self, name: str) -> str:
        self._counts[name] += 1
        return f"{name}_{self._counts[name]}"

    def free(self, name: str, bits: int = 1) -> Signal:
        """The solver chooses it anew in each cycle."""
        self._inputs.append(Signal(bits, name=name))
        return self._inputs[-1]

    def drive_freely(self, unit: Unit, *names: str) -> None:
        """Every input among these ports."""
        for path, member, port in unit.signature.flatten(unit):
            if path[0] in names and member.flow == wiring.In:
                name = "_".join(map(str, ("any", *path)))
                self.m.d.comb += port.eq(self.free(name, len(Value.cast(port))))

    def within(self, name: str, least: int, most: int) -> Signal:
        choice = self.free(f"{name}_choice", (most - least).bit_length() or 1)
        value = Signal(range(most + 1), name=name)
        self.m.d.comb += value.eq(least + Mux(choice > most - least, 0, choice))
        return value

    def constant(self, name: str, bits: int) -> Signal:
        """The solver chooses it once."""
        value = Signal(bits, name=name)
        self.m.submodules[f"any_{name}"] = Instance("$anyconst", p_WIDTH=bits, o_Y=value)
        return value

    def kept(self, name: str, value: Value, when: Value | int = 1) -> Signal:
        """`value` as it was in the latest earlier cycle with `when`; zero before that."""
        register = Signal(len(Value.cast(value)), name=name)
        with self.m.If(when):
            self.m.d.sync += register.eq(value)
        return register

    def ever(self, name: str, event: Value) -> Signal:
        return self.kept(name, Const(1), event)

    def lasted(self, name: str, condition: Value, cycles: int) -> Value:
        """Now, and in that many cycles before. Counted in unary, which suits the solver."""
        now, run = named(self.m, name, condition), Signal(cycles, name=f"{name}_run")
        self.m.d.sync += run.eq(Mux(now, run << 1 | 1, 0))
        return now & run[-1]

    def claim(self, name: str, holds: Value, *, when: Value | int = 1) -> None:
        """The name's first word is the property that it belongs to."""
        self.claims.append(name)
        self._assert(name, Value.cast(holds).bool() | ~Value.cast(when).bool())

    def probe(
        self, kind: type[Unit], name: str, shape: Any, *, index: int = 0, at: Value | None = None
    ) -> Any:
        """A signal inside a unit, or the word `at` an address of a memory there."""
        shown = Signal(shape, name=self.numbered(f"probed_{name}"))
        self._probes.append(Probe(kind, index, name, at, shown))
        return shown

    def invariant(self, name: str, holds: Value, *, when: Value | int = 1) -> None:
        """A claim that induction needs. It is proved with the others, but catches no fault."""
        self.claim(f"invariant_{name}", holds, when=when)

    def claim_handshake(self, name: str, flits: stream.Interface) -> Value:
        """An offer stays, unchanged, until it is taken. High when one is taken after a stall."""
        stalled = self.kept(f"{name}_stalled", flits.valid & ~flits.ready)
        unchanged = Value.cast(flits.payload) == self.kept(f"{name}_offered", flits.payload)
        self.claim(f"handshakes_{name}_stays", flits.valid, when=stalled)
        self.claim(f"handshakes_{name}_unchanged", unchanged, when=stalled)
        return stalled & flits.ready

    def goal(self, reached: Value) -> None:
        """The cover trace is the counterexample to the claim that this never happens."""
        self._assert(GOAL, ~reached.bool())

    def _assert(self, name: str, holds: Value) -> None:
        checked = named(self.m, f"{name}_holds", holds)
        self.m.submodules[name] = Instance("$assert", i_A=checked, i_EN=Const(1))

    def netlist(self, fault: Fault | None) -> str:
        """In RTLIL, with the top module `harness`. A harness gives only one."""
        workbench = Workbench(self._stand_ins, fault, self._probes)
        for unit in self._units:
            name = self.numbered(type(unit).__name__.lower())
            self.m.submodules[name] = Fragment.get(unit, workbench)
        text: str = rtlil.convert(self.m, name="harness", ports=self._inputs, emit_src=False)
        text = text.replace("cell \\$", "cell $")  # Amaranth escapes Yosys's own cells
        return text if self.zeroed_memories else _MEMORY_CONTENTS.sub("", text)
