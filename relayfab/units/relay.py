"""The `relay` unit."""

from relayfab.units.unit import Design, UnitSettings
from relayfab_hw.relay.relay import Relay
from relayfab_model.progress import Progress
from relayfab_model.relay.settings import LinkSpeedSettings, PresetRelaySettings
from relayfab_synth.bundle import Testbench


class RelayUnit(UnitSettings, PresetRelaySettings, LinkSpeedSettings):
    """A multicast unit and a combiner with a pool of reducers, which share the links."""

    def design(self) -> Design:
        parameters = self.relay_parameters()
        return Design(Relay(parameters), parameters)

    def bench(self, design: Design, top: str, progress: Progress) -> Testbench:
        from relayfab_sim.vectors.relay import relay_testbench

        return relay_testbench(design.component, top, design.parameters, None, progress)
