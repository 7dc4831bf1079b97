"""What every run of the cycle-level model starts from, and what it reports."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from relayfab.api.damage import DamageReport
from relayfab.api.fitting import parameters_for
from relayfab.api.options import RunOptions
from relayfab.api.runs.activations import Activations
from relayfab_model.management.schedule import Attempt
from relayfab_model.management.supervisor import Reconfiguration
from relayfab_model.optical.network import Network
from relayfab_model.progress import Progress
from relayfab_model.relay.exchange import Exchange
from relayfab_model.relay.fabric import Fabric
from relayfab_model.relay.host.loading import token_flits
from relayfab_model.relay.host.values import stand_in_expert
from relayfab_model.routing.policies import DEFAULT_POLICY, check_policy
from relayfab_model.spec.errors import InputError
from relayfab_model.spec.parameters import check_range
from relayfab_model.topology import units
from relayfab_model.topology.graph import Topology
from relayfab_model.workload.evacuation import Evacuation
from relayfab_model.workload.workload import Batches, Traffic

_WINDOW_PER_CELL = 4
"""Near the best window of every policy; docs/figures.md has the sweep."""

COMPILING = "compiling the cycle model (the first time, most of a minute)"


@dataclass(frozen=True, kw_only=True)
class GroupCycles:
    nodes: tuple[int, ...]
    tokens: int
    dispatch_cycles: int
    combine_cycles: int
    bound_cycles: int


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """Of a run that regroups, or that has a failure in mid-batch."""

    cycles: int
    """From the first dispatch to the end, with every change and replay."""
    switch_cycles: int
    replays: int
    attempts: tuple[Attempt, ...]
    reconfigurations: tuple[Reconfiguration, ...]


@dataclass(frozen=True, kw_only=True)
class SimulationResult:
    """Counts are summed over layers. After regrouping, they are the last partition's."""

    policy: str
    nodes: int
    layers: int
    tokens: int
    row_reuse: float
    hidden: int
    window: int
    parameters: dict[str, int]
    """The relay's, with every default filled in."""
    cycle_ns: float
    dispatch_cycles: int
    combine_cycles: int
    bound_cycles: int
    """The payload flits on the busiest link in one phase."""
    flit_hops: int
    cpu_seconds: float
    """Of both phases, without routing, compiling or the experts."""
    output: NDArray[np.float32] | None
    """[tokens, hidden], each layer's after the last's. None when only timing was simulated."""
    groups: tuple[GroupCycles, ...] = ()
    damage: DamageReport | None = None
    timeline: Timeline | None = None


class Results(Protocol):
    """Where the sums are read from."""

    def forget(self, exchange: Exchange) -> None: ...

    def take_results(self, exchange: Exchange) -> NDArray[np.uint16]: ...


class HostResults:
    def forget(self, exchange: Exchange) -> None:
        """Each exchange has its own memory."""

    def take_results(self, exchange: Exchange) -> NDArray[np.uint16]:
        return exchange.loaded.results


class Run:
    """The relay is made to fit each of `topologies`."""

    def __init__(
        self,
        workload: Traffic,
        network: Network,
        topologies: Sequence[Topology],
        options: RunOptions,
        payloads: bool,
        progress: Progress,
    ) -> None:
        if not payloads and (options.get("activations") is not None or options.get("expert")):
            raise InputError(
                "--timing-only carries no values, so it takes no activations or experts"
            )
        seed = options.get("seed") or 0
        self.network, self._progress = network, progress
        self.policy = check_policy(options.get("policy") or DEFAULT_POLICY)
        progress("reading the trace", 0, 0)
        self.batches = Batches(workload, network.healthy, seed)
        self.parameters = parameters_for(topologies, options, self.batches.top_k)
        self.activations = Activations(
            options.get("activations"), self.batches.tokens_by_layer, options.get("hidden"), seed
        )
        token_flits(self.activations.hidden, self.parameters)
        self.expert = options.get("expert") or stand_in_expert(self.batches.experts)
        window = options.get("window")
        self.window = _WINDOW_PER_CELL * self.parameters.cells if window is None else window
        check_range("window", self.window, 1, 1 << 30)
        self.cycle_ns = self.parameters.flit_bits / network.healthy.rates_gbits_per_s[0]
        switch_ns = units.latency_ns(options.get("switch_time") or "0ns")
        self.switch_cycles = max(1, round(switch_ns / self.cycle_ns))
        self._fabric_options: dict[str, Any] = {
            "payloads": payloads,
            "stall": options.get("stall") or 0.0,
            "seed": seed,
        }
        self._evacuation = Evacuation(network.homes)
        self._first_rows = np.cumsum([0, *self.batches.tokens_by_layer])
        shape = (self._first_rows[-1], self.activations.hidden)
        self._output = np.zeros(shape, np.float32) if payloads else None

    def _result(
        self,
        fabric: Fabric,
        groups: Sequence[Sequence[int]],
        counts: NDArray[np.int64],
        **rest: Any,
    ) -> SimulationResult:
        """`counts` is [layers, groups, (tokens, dispatch cycles, combine cycles, bound)]."""
        _, dispatch, combine, bound = counts.max(axis=1).sum(axis=0).tolist()
        return SimulationResult(
            policy=self.policy,
            nodes=self.network.healthy.nodes,
            layers=len(self.batches),
            tokens=int(self._first_rows[-1]),
            row_reuse=self.batches.row_reuse,
            hidden=self.activations.hidden,
            window=self.window,
            parameters=asdict(self.parameters),
            cycle_ns=self.cycle_ns,
            dispatch_cycles=dispatch,
            combine_cycles=combine,
            bound_cycles=bound,
            flit_hops=fabric.flit_hops,
            output=self._output,
            groups=tuple(
                GroupCycles(
                    nodes=tuple(nodes),
                    tokens=own[0],
                    dispatch_cycles=own[1],
                    combine_cycles=own[2],
                    bound_cycles=own[3],
                )
                for nodes, own in zip(groups, counts.sum(axis=0).tolist(), strict=True)
            ),
            **rest,
        )
