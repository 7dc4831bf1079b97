"""The `fabric` unit."""

from relayfab.units.cornered import CorneredUnit
from relayfab.units.unit import Design
from relayfab_hw.relay.fabric import Fabric
from relayfab_model.errors import InputError, Key, warn
from relayfab_model.progress import Progress
from relayfab_model.relay.settings import PresetRelaySettings
from relayfab_model.settings import Use, argument
from relayfab_model.topology.settings import AnyTopology, LinkSettings
from relayfab_synth.bundle import Testbench

_MOST_NODES_TESTED = 128


class FabricUnit(CorneredUnit, PresetRelaySettings, LinkSettings):
    """A relay for each node of a topology, with each link as a delay line."""

    topology: AnyTopology | None = argument(
        "A family or a file. It is needed.", default=None, file=Use.READ, kw_only=False
    )

    def design(self) -> Design:
        if self.topology is None:
            raise InputError("a fabric needs ", Key("topology"))
        from relayfab_model.network.load import load_network
        from relayfab_model.relay.fitting import relay_for

        graph = load_network(self.topology, self).topology
        relay = relay_for([graph], self)
        if not graph.is_even:
            warn(
                "the links' rates differ: drive `link_ready` low in the cycles that a slow one "
                "lacks"
            )
        return Design(Fabric(graph.nodes, graph.cables(relay.flit_bits), relay), relay, graph)

    def bench(self, design: Design, top: str, progress: Progress) -> Testbench | None:
        if design.topology and design.topology.nodes > _MOST_NODES_TESTED:
            warn(f"there is no testbench for a fabric of over {_MOST_NODES_TESTED} nodes")
            return None
        from relayfab_sim.vectors.relay import relay_testbench

        return relay_testbench(design.component, top, design.parameters, design.topology, progress)
