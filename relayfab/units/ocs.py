"""The `ocs` unit."""

from functools import partial
from typing import TYPE_CHECKING

from relayfab.units.unit import Design, Files, UnitSettings, fitting_topology
from relayfab_hw.optical.ocs import Ocs
from relayfab_model.errors import InputError, Key
from relayfab_model.progress import Progress
from relayfab_model.settings import Settings
from relayfab_model.spec.optical import OcsParameters
from relayfab_model.topology.settings import AnyTopology
from relayfab_synth.bundle import Testbench

if TYPE_CHECKING:
    from relayfab_model.network.network import Network


def controller_needs(network: "Network", settings: Settings) -> dict[str, int]:
    """The least parameters, which must not be more than those that the user chose."""
    needed = {"degree": network.healthy.ports, "levels": max(1, network.plant.levels)}
    for name, least in needed.items():
        if (given := settings.chosen(OcsParameters).get(name, least)) < least:
            raise InputError("this topology needs ", Key(name, least), f" or more, not {given}")
    return needed


def controller_files(network: "Network", parameters: OcsParameters) -> Files:
    from relayfab_model.optical.tables import write_tables

    tables = partial(write_tables, plant=network.plant, parameters=parameters)
    return {"relayfab_ocs_tables.json": tables}


class OcsUnit(UnitSettings, OcsParameters):
    """The optical controller and the port map of one node."""

    topology: AnyTopology | None = fitting_topology("The unit fits it, and gets its tables.")

    def design(self) -> Design:
        if self.topology is None:
            return Design(Ocs(parameters := self.to(OcsParameters)), parameters)
        from relayfab_model.network.load import load_network

        network = load_network(self.topology, timed=False)
        parameters = OcsParameters(**controller_needs(network, self) | self.chosen(OcsParameters))
        return Design(Ocs(parameters), parameters, files=controller_files(network, parameters))

    def bench(self, design: Design, top: str, progress: Progress) -> Testbench:
        from relayfab_sim.vectors.ocs import ocs_testbench

        return ocs_testbench(design.component, top, design.parameters)
