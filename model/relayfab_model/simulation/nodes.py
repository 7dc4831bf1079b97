"""A workload on whole nodes: tensors in memory to sums in memory."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from relayfab_model.errors import InputError, Key
from relayfab_model.io import units
from relayfab_model.management.node_exchange import NodeExchange
from relayfab_model.management.node_fabric import NodeFabric
from relayfab_model.management.schedule import Job
from relayfab_model.network.network import Network
from relayfab_model.progress import Progress, silent
from relayfab_model.relay.host.formats import DISPATCH_FORMATS
from relayfab_model.relay.observer import UNOBSERVED, Observer
from relayfab_model.routing.builder_tables import group_tables
from relayfab_model.simulation.result import SimulationResult
from relayfab_model.simulation.settings import SimulationSettings
from relayfab_model.simulation.simulation import DEFAULT_SETTINGS, Share, Simulation
from relayfab_model.spec.dma import DmaParameters
from relayfab_model.spec.node import NodeParameters, needs_axi_width, node_parameters
from relayfab_model.spec.parameters import RelayParameters
from relayfab_model.spec.tree_builder import BuilderSettings
from relayfab_model.topology.graph import Topology
from relayfab_model.topology.settings import AnyTopology
from relayfab_model.workload.settings import Traffic
from relayfab_model.workload.workload import Batches

_FEWEST_TOKENS = 64


class NodeSimulation(Simulation):
    """A supervisor always runs it. Without a `node`, the nodes are made to fit the run."""

    def __init__(
        self,
        workload: Traffic | Batches,
        topology: AnyTopology | Topology | Network,
        settings: SimulationSettings = DEFAULT_SETTINGS,
        progress: Progress = silent,
        node: NodeParameters | None = None,
    ) -> None:
        self._node = node
        super().__init__(workload, topology, settings, progress)

    def _fitted(self, relay: RelayParameters) -> RelayParameters:
        if self.policy.name != "baton":
            raise InputError(
                Key("unit", "node"), " builds its own trees, so its ", Key("policy"), " is baton"
            )
        speed = self.network.healthy.link_speed
        self._node = node = self._node or node_parameters(
            self.settings, relay, speed, **self._needs()
        )
        if not node.dma:
            raise InputError(
                Key("unit", "node"), " moves tensors by DMA. ", *needs_axi_width(relay)
            )
        return node.relay

    def _needs(self) -> dict[str, int]:
        """The dead leave their tokens and their experts to the living."""
        network, batches = self.network, self.batches
        nodes = tokens = replicas = held = 1
        for topology in (layout.healthy for layout in network.layouts):
            nodes = max(nodes, *map(len, topology.groups))
            for batch in (batches.batch(layer, topology) for layer in range(len(batches))):
                tokens = max(tokens, int(batch.token_ids.max(initial=0)) + 1)
                replicas = max(replicas, *(len(each.node) for each in batch.placements))
                held = max(held, *(int(np.bincount(each.node).max()) for each in batch.placements))
        dead = len({node for each in network.failures for node in each.damage.dead_nodes})
        needs = {
            "nodes": max(2, nodes),
            "experts": batches.experts,
            "replicas": max(replicas, batches.experts),
        }
        needs["max_tokens"] = max(_FEWEST_TOKENS, 1 << (tokens * (1 + dead) - 1).bit_length())
        needs["local_experts"] = held * (1 + dead)
        for name, least in needs.items():
            most = (DmaParameters if name == "local_experts" else BuilderSettings).most(name)
            if least > most:
                raise InputError(
                    f"this run needs {name} of {least:,}, and a whole node's most is {most:,}"
                )
        return needs | {"levels": max(1, network.plant.levels)}

    def _fabric(self, *, payloads: bool) -> NodeFabric:
        assert self._node
        settings = self.settings
        return NodeFabric(
            self.network.layouts[0],
            self._node,
            memory_cycles=round(units.latency_ns(settings.host_latency) / self.cycle_ns),
            switch_cycles=self._switch_cycles,
            stall=settings.stall,
            seed=settings.seed,
        )

    def run(self, observer: Observer = UNOBSERVED) -> SimulationResult:
        return replace(super().run(observer), unit="node")

    def _job(
        self, observer: Observer, share: Share, node_map: NDArray[np.int64], epoch: int
    ) -> Job:
        assert isinstance(self.fabric, NodeFabric)
        exchange = self.exchange(share, node_map)

        def keep_results(dispatch_cycles: int, combine_cycles: int) -> None:
            self._keep_figures(share, exchange, dispatch_cycles, combine_cycles)
            if not self.settings.timing_only:
                self.ledger.add_sums(share.layer, exchange.output(), share.rows)

        if self.settings.timing_only:
            return Job(exchange, lambda: None, keep_results)
        exchange.set_tokens(self.activations.of_layer(share.layer)[share.rows])
        return Job(exchange, partial(exchange.run_experts, self.expert), keep_results)

    def exchange(self, share: Share, node_map: NDArray[np.int64]) -> NodeExchange:
        assert isinstance(self.fabric, NodeFabric)
        (placement,), builder = share.batch.placements, self.fabric.node_parameters.builder
        return NodeExchange(
            self.fabric,
            share.topology,
            share.batch,
            share.trees,
            tables=group_tables(share.router, share.group, placement, builder),
            node_map=node_map,
            hidden=self.hidden,
            dispatch_format=DISPATCH_FORMATS[self.settings.dispatch_format],
            payloads=not self.settings.timing_only,
            progress=self._progress,
        )


def simulation_of(
    workload: Traffic | Batches,
    topology: AnyTopology | Topology | Network,
    settings: SimulationSettings,
    progress: Progress = silent,
) -> Simulation:
    return (NodeSimulation if settings.unit == "node" else Simulation)(
        workload, topology, settings, progress
    )
