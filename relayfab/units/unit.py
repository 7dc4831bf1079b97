"""What every unit is: settings that make a component, and a testbench for it.

A unit imports late whatever needs a topology or runs the model, because that brings in Numba.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from relayfab_hw.unit import Unit
from relayfab_model.errors import Key, Part
from relayfab_model.progress import Progress
from relayfab_model.settings import Settings, Use, setting
from relayfab_synth.bundle import Testbench

if TYPE_CHECKING:
    from relayfab_model.topology.graph import Topology
    from relayfab_sim.verification.waves import Bins, Waves

Files = Mapping[str, Callable[[Path], None]]


@dataclass(frozen=True)
class Design:
    component: Unit
    parameters: Any
    """Of the model that it is the twin of; None if there is none."""
    topology: "Topology | None" = None
    """If its links are part of it."""
    files: Files = field(default_factory=dict)
    """What software needs beside the Verilog, and what writes each."""


class UnitSettings(Settings):
    """A subclass's docstring says what the unit is, in help and in the manual."""

    def design(self) -> Design:
        raise NotImplementedError

    def bench(self, design: Design, top: str, progress: Progress) -> Testbench | None:
        return None

    def soak(self, design: Design, top: str, cycles: int, seed: int) -> Testbench | None:
        """Other vectors for the same bench: about so many cycles of random stimulus."""
        return None

    def bins(self, waves: "Waves", parameters: Mapping[str, Any]) -> "Bins":
        """Its functional coverage, from the bench's vectors and the manifest's parameters."""
        return {}

    @classmethod
    def refusal(cls, name: str) -> Sequence[Part]:
        unit = cls.__name__.removesuffix("Unit").lower()
        return Key(name), f" is not a parameter of the {unit}"


def fitting_topology(help: str) -> Any:
    return setting(None, f"A family or a file. {help}", file=Use.READ)
