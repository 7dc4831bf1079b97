"""The `node` unit."""

from functools import partial

from relayfab.units.treebuilder import FittedBuilderSettings
from relayfab.units.unit import Design, UnitSettings
from relayfab_hw.node.node import Node
from relayfab_model.io.files import write_text
from relayfab_model.progress import Progress
from relayfab_model.relay.settings import LinkSpeedSettings
from relayfab_model.settings import like
from relayfab_model.spec.node import NodeSettings, node_parameters
from relayfab_model.spec.optical import OcsParameters
from relayfab_model.spec.parameters import RelaySettings
from relayfab_model.spec.sizing import LinkSpeed
from relayfab_sim.testbenches.looped import node_bench
from relayfab_synth.bundle import Testbench
from relayfab_synth.register_files import c_header, markdown


class NodeUnit(UnitSettings, RelaySettings, FittedBuilderSettings, NodeSettings, LinkSpeedSettings):
    """A relay, a tree builder, an optical controller, link adapters and a DMA, behind AXI."""

    levels: int = like(OcsParameters, "levels")

    def _links(self) -> LinkSpeed:
        if self.topology is None:
            return self.link_speed
        from relayfab_model.network.load import load_network

        return load_network(self.topology, self, timed=False).healthy.link_speed

    def design(self) -> Design:
        fitted, tables = self.from_topology(used=LinkSpeedSettings.declared())
        chosen = self.but(**fitted)
        link = self._links()
        node = Node(parameters := node_parameters(chosen, chosen.relay_parameters(link), link))
        texts = {"relayfab_node.h": c_header, "relayfab_node_registers.md": markdown}
        files = {
            name: partial(write_text, text=of(node.register_map)) for name, of in texts.items()
        }
        return Design(node, parameters, files={**files, **tables})

    def bench(self, design: Design, top: str, progress: Progress) -> Testbench:
        node, degree = design.component, design.parameters.relay.degree
        return Testbench(node_bench(node, node.register_map, degree=degree))
