"""The `node` unit."""

from collections.abc import Mapping
from functools import partial
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from relayfab.units.ocs import controller_files, controller_needs
from relayfab.units.treebuilder import FittedBuilderSettings
from relayfab.units.unit import Design, UnitSettings
from relayfab_hw.node.node import Node
from relayfab_model.errors import InputError, Key, warn
from relayfab_model.io.files import write_text
from relayfab_model.progress import Progress
from relayfab_model.relay.settings import HostSettings, LinkSpeedSettings
from relayfab_model.settings import like
from relayfab_model.spec import dma
from relayfab_model.spec.dma import DmaParameters
from relayfab_model.spec.node import NodeParameters, NodeSettings, node_parameters
from relayfab_model.spec.optical import OcsParameters
from relayfab_model.spec.parameters import RelaySettings
from relayfab_sim.testbenches.looped import node_bench
from relayfab_synth.bundle import Testbench
from relayfab_synth.node_header import node_header
from relayfab_synth.register_files import markdown

if TYPE_CHECKING:
    from relayfab_sim.verification.waves import Bins, Waves

_DRIVER = ("relayfab_driver.h", "relayfab_driver.c")


def _software(parameters: NodeParameters) -> dict[str, str]:
    window = HostSettings().window_for(parameters.relay, paced=True)
    texts = {"relayfab_node.h": node_header(parameters, window=window)}
    if parameters.dma:
        folder = files("relayfab_hw.node").joinpath("driver")
        texts |= {name: folder.joinpath(name).read_text("utf-8") for name in _DRIVER}
    return texts


class NodeUnit(UnitSettings, RelaySettings, FittedBuilderSettings, NodeSettings, LinkSpeedSettings):
    """A relay, a tree builder, an optical controller, link adapters and a DMA, behind AXI."""

    levels: int = like(OcsParameters, "levels")

    def design(self) -> Design:
        fitted, tables, held = self.from_topology(used=LinkSpeedSettings.declared())
        chosen, link, network, needs = self.but(**fitted), self.link_speed, None, {}
        if self.topology is not None:
            from relayfab_model.network.load import load_network

            network = load_network(self.topology, self, timed=False)
            link, needs = network.healthy.link_speed, controller_needs(network, self)
        relay = chosen.relay_parameters(link)
        if relay.flit_bits in dma.FLIT_BITS:
            needs["local_experts"] = self._local_experts(held)
        node = Node(parameters := node_parameters(chosen, relay, link, **needs))
        if network:
            tables = {**tables, **controller_files(network, parameters.optical)}
        texts = _software(parameters) | {"relayfab_node_registers.md": markdown(node.register_map)}
        written = {name: partial(write_text, text=text) for name, text in texts.items()}
        return Design(node, parameters, files={**written, **tables})

    def _local_experts(self, held: int) -> int:
        """Room for the `held` replicas. The streams, where there are any, need none."""
        most, given = self.most("local_experts"), self.chosen(DmaParameters).get("local_experts")
        if held > most:
            problem = f"this placement gives a node {held:,} replicas, and the DMA's most is {most}"
            if not self.streams:
                raise InputError(problem)
            warn(problem, ", so only the streams can serve it")
        elif given is not None and given < held:
            needed = Key("local_experts", held)
            raise InputError("this placement needs ", needed, f" or more, not {given}")
        return min(max(DmaParameters.local_experts, held), most)

    def bench(self, design: Design, top: str, progress: Progress) -> Testbench:
        node, degree = design.component, design.parameters.relay.degree
        if design.parameters.dma:
            from relayfab_sim.vectors.node import node_testbench

            return node_testbench(node, top, design.parameters)
        return Testbench(node_bench(node, node.register_map, degree=degree))

    def soak(self, design: Design, top: str, cycles: int, seed: int) -> Testbench | None:
        from relayfab_sim.vectors.node import node_testbench

        node = design.parameters
        return node_testbench(design.component, top, node, cycles, seed) if node.dma else None

    def bins(self, waves: "Waves", parameters: Mapping[str, Any]) -> "Bins":
        from relayfab_sim.verification.node_bins import node_bins

        return node_bins(waves, NodeParameters.from_dict(parameters))
