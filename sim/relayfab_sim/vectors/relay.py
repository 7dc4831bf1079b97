"""The ports of a fabric, or of a relay or a multicast unit in it, as the model runs."""

from dataclasses import asdict, dataclass, replace
from itertools import pairwise

import networkx as nx

from relayfab_hw.unit import Unit
from relayfab_model.progress import Progress
from relayfab_model.relay.fabric import Fabric
from relayfab_model.relay.host.memory import HostMemory
from relayfab_model.relay.observer import Observer
from relayfab_model.routing.policies.per_token import Links, PerTokenPolicy
from relayfab_model.routing.policies.policy import Routing
from relayfab_model.routing.trees import Trees
from relayfab_model.simulation.settings import SimulationSettings
from relayfab_model.simulation.simulation import Simulation
from relayfab_model.spec.parameters import RelayParameters
from relayfab_model.topology.graph import Edge, Topology, from_edges
from relayfab_model.workload.batch import Batch
from relayfab_model.workload.settings import Workload
from relayfab_sim.corners.scenes import Corners
from relayfab_sim.harness import ports_of
from relayfab_sim.taps import Gatherer, locator
from relayfab_sim.testbenches.replay import VectorWriter
from relayfab_synth.bundle import Testbench

_TOKENS, _FLITS, _TOP_K, _STALL, _ROUNDS = 24, 5, 3, 0.2, 3
_RANDOM_CYCLES, _RANDOM_BITS = 6000, 8_000_000
"""A fabric, or a unit with many ports, gets fewer cycles, or it would be slow to replay them."""


class _Recorder(Observer):
    """Steps a fabric, and keeps the ports of all of it, or of a part of its node 0."""

    def __init__(self, unit: Unit, fabric: Fabric) -> None:
        self.writer, probe = VectorWriter(unit), fabric.make_probe()
        locate = locator(probe, fabric.parameters.degree)
        inputs, outputs = (Gatherer(probe, ports, locate) for ports in ports_of(unit))

        def step(memory: HostMemory, packets: int) -> int:
            received = fabric.step(memory, probe)
            self.writer.add(inputs.vector(), outputs.vector())
            return received

        self.driver = step


def relay_testbench(
    unit: Unit, top: str, relay: RelayParameters, topology: Topology | None, progress: Progress
) -> Testbench:
    """A little traffic and then the corners, for a fabric, or without a topology for one relay."""
    writer = _traffic(unit, relay, topology or _round_a_relay(relay), progress)
    bits = sum(ports.bits for ports in ports_of(unit))
    corners = Corners(min(_RANDOM_CYCLES // (4 if topology else 1), _RANDOM_BITS // bits))
    return corner_testbench(unit, top, relay, topology, corners, writer)


def corner_testbench(
    unit: Unit,
    top: str,
    relay: RelayParameters,
    topology: Topology | None,
    corners: Corners,
    writer: VectorWriter | None = None,
) -> Testbench:
    """They follow whatever `writer` has."""
    writer = writer or VectorWriter(unit)
    fabric = (topology.nodes, topology.cables(relay.flit_bits)) if topology else None
    corners.play(unit, relay, fabric, writer.add, writer.reset)
    return writer.testbench(top)


def _traffic(
    unit: Unit, relay: RelayParameters, topology: Topology, progress: Progress
) -> VectorWriter:
    experts = max(len(topology.hosts(group)) for group in topology.groups)
    paths_in_a_tree = (relay.tree_nodes - 1) // topology.diameter
    workload = Workload(
        "uniform",
        experts=experts,
        top_k=min(_TOP_K, experts, relay.max_pairs, paths_in_a_tree),
        tokens_per_node=-(-_TOKENS // topology.nodes),
    )
    can_sum = max(map(len, topology.groups)) * relay.degree <= relay.load_counts
    policy = _ShortestPaths("shortest", _ROUNDS if can_sum else 1)
    settings = SimulationSettings(
        **asdict(relay), policy=policy, hidden=_FLITS * relay.flit_bits // 16, stall=_STALL
    )
    simulation = Simulation(workload, topology, settings, progress)
    simulation.run(recorder := _Recorder(unit, simulation.fabric))
    return recorder.writer


def _round_a_relay(parameters: RelayParameters) -> Topology:
    """It is the hub of a star; or if its trees cannot be that large, one of a pair."""
    star = parameters.depth_limit > 1 and parameters.tree_nodes > 2
    edges = [Edge(0, 1 + port * star, latency_ns=0) for port in range(parameters.degree)]
    return from_edges(edges[-1].v + 1, edges)


@dataclass(frozen=True)
class _ShortestPaths(PerTokenPolicy):
    """Unlike our own policies, it needs nothing to be compiled or trained."""

    rounds: int

    def tree(self, graph: nx.Graph, source: int, destinations: tuple[int, ...]) -> Links:
        paths = nx.single_source_shortest_path(graph, source)
        return [link for node in destinations for link in pairwise(paths[node])]

    def route(self, batch: Batch, routing: Routing) -> Trees:
        return replace(super().route(batch, routing), rounds=(self.rounds,))
