"""The `link` unit."""

from relayfab.units.unit import Design, UnitSettings
from relayfab_hw.link.adapter import LinkAdapter
from relayfab_model.progress import Progress
from relayfab_model.relay.settings import LinkSpeedSettings
from relayfab_model.spec.link import LinkParameters
from relayfab_sim.testbenches.looped import link_bench
from relayfab_synth.bundle import Testbench


class LinkUnit(UnitSettings, LinkParameters, LinkSpeedSettings):
    """One link of a relay, on a serial transceiver."""

    def design(self) -> Design:
        parameters = LinkParameters.for_links(self.link_speed, **self.chosen(LinkParameters))
        return Design(LinkAdapter(parameters), parameters)

    def bench(self, design: Design, top: str, progress: Progress) -> Testbench:
        return Testbench(link_bench(design.component, design.parameters))
