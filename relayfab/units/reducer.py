"""The `reducer` unit."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from relayfab.units.unit import Design, UnitSettings
from relayfab_hw.relay.relay import reducer_for
from relayfab_model.progress import Progress
from relayfab_model.relay.settings import LinkSpeedSettings
from relayfab_model.settings import like
from relayfab_model.spec.parameters import RelaySettings
from relayfab_synth.bundle import Testbench

if TYPE_CHECKING:
    from relayfab_sim.verification.waves import Bins, Waves


class ReducerUnit(UnitSettings, LinkSpeedSettings):
    """Sums its operands in FP32, and gives one result."""

    flit_bits: int = like(RelaySettings, "flit_bits")
    chunk_bytes: int = like(RelaySettings, "chunk_bytes")
    adder_latency: int = like(RelaySettings, "adder_latency")
    partial_bits: int = like(RelaySettings, "partial_bits")

    def design(self) -> Design:
        relay = self.relay_parameters()
        return Design(reducer_for(relay), relay)

    def bench(self, design: Design, top: str, progress: Progress) -> Testbench:
        from relayfab_sim.vectors.reducer import reducer_testbench

        return reducer_testbench(design.component, top, design.parameters)

    def soak(self, design: Design, top: str, cycles: int, seed: int) -> Testbench:
        from relayfab_sim.vectors.reducer import CYCLES_A_SUM, reducer_testbench

        sums = cycles // CYCLES_A_SUM
        return reducer_testbench(design.component, top, design.parameters, sums, seed)

    def bins(self, waves: "Waves", parameters: Mapping[str, Any]) -> "Bins":
        from relayfab_sim.verification.sum_bins import reducer_bins

        return reducer_bins(waves, parameters)
