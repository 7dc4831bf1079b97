"""The `relay` unit."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from relayfab.units.cornered import CorneredUnit
from relayfab.units.unit import Design
from relayfab_hw.relay.relay import Relay
from relayfab_model.progress import Progress
from relayfab_model.relay.settings import LinkSpeedSettings, PresetRelaySettings
from relayfab_synth.bundle import Testbench

if TYPE_CHECKING:
    from relayfab_sim.verification.waves import Bins, Waves


class RelayUnit(CorneredUnit, PresetRelaySettings, LinkSpeedSettings):
    """A multicast unit and a combiner with a pool of reducers, which share the links."""

    def design(self) -> Design:
        parameters = self.relay_parameters()
        return Design(Relay(parameters), parameters)

    def bench(self, design: Design, top: str, progress: Progress) -> Testbench:
        from relayfab_sim.vectors.relay import relay_testbench

        return relay_testbench(design.component, top, design.parameters, None, progress)

    def bins(self, waves: "Waves", parameters: Mapping[str, Any]) -> "Bins":
        from relayfab_sim.verification.relay_bins import relay_bins

        return relay_bins(waves, parameters)
