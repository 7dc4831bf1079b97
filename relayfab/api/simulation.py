"""`simulate`: the cycle-level model of a whole fabric."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from relayfab.api.activations import Activations
from relayfab.api.fitting import parameters_for, topology_for
from relayfab.api.options import File, RunOptions, check_names
from relayfab_model.progress import Progress, silent
from relayfab_model.relay.exchange import Driver, Exchange
from relayfab_model.relay.fabric import Fabric
from relayfab_model.relay.host.loading import token_flits
from relayfab_model.relay.host.values import stand_in_expert
from relayfab_model.routing.policies import DEFAULT_POLICY, check_policy
from relayfab_model.routing.router import Router
from relayfab_model.spec.errors import InputError
from relayfab_model.spec.parameters import check_range
from relayfab_model.workload.workload import Batches, Traffic

_WINDOW_PER_CELL = 4
"""Near the best window of every policy; docs/figures.md has the sweep."""


@dataclass(frozen=True, kw_only=True)
class SimulationResult:
    """Counts are summed over layers."""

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


class Run:
    """Everything that `simulate` and `cosim` share. Making one checks all of the input."""

    def __init__(
        self,
        workload: Traffic,
        topology: File,
        options: RunOptions,
        payloads: bool,
        progress: Progress,
    ) -> None:
        check_names(options, RunOptions)
        if not payloads and (options.get("activations") is not None or options.get("expert")):
            raise InputError(
                "--timing-only carries no values, so it takes no activations or experts"
            )
        seed = options.get("seed") or 0
        self._progress = progress
        self.policy = check_policy(options.get("policy") or DEFAULT_POLICY)
        self.topology = topology_for(topology, options)
        progress("reading the trace", 0, 0)
        self.batches = Batches(workload, self.topology, seed)
        self.parameters = parameters_for(self.topology, options, self.batches.top_k)
        self.router = Router(
            self.topology,
            depth_limit=self.parameters.depth_limit,
            weights_file=options.get("link_weights"),
            progress=progress,
        )
        self.activations = Activations(
            options.get("activations"), self.batches.tokens_by_layer, options.get("hidden"), seed
        )
        token_flits(self.activations.hidden, self.parameters)
        self.expert = options.get("expert") or stand_in_expert(self.batches.experts)
        window = options.get("window")
        self.window = _WINDOW_PER_CELL * self.parameters.cells if window is None else window
        check_range("window", self.window, 1, 1 << 30)
        self.fabric = Fabric(
            self.topology.nodes,
            self.topology.cables(self.parameters.flit_bits),
            self.parameters,
            payloads=payloads,
            stall=options.get("stall") or 0.0,
            seed=seed,
        )

    def execute(
        self,
        driver: Driver | None = None,
        results: Callable[[Exchange], NDArray[np.uint16]] = lambda exchange: (
            exchange.loaded.results
        ),
    ) -> SimulationResult:
        fabric, hidden = self.fabric, self.activations.hidden
        dispatch_cycles = combine_cycles = bound_cycles = 0
        cpu_seconds = 0.0
        values = iter(self.activations)
        tokens = sum(self.batches.tokens_by_layer)
        output = np.empty((tokens, hidden), np.float32) if fabric.payloads else None
        done = 0
        for epoch, batch in enumerate(self.batches):
            trees = self.router.route(batch, self.policy)
            exchange = Exchange(
                fabric,
                self.topology,
                batch,
                trees,
                hidden=hidden,
                epoch=epoch,
                driver=driver,
                progress=self._progress,
            )
            bound_cycles += (
                int(trees.loads(self.topology.arcs).max(initial=0)) * exchange.memory.token_flits
            )
            if fabric.payloads:
                exchange.set_tokens(next(values))
            self._progress("compiling the cycle model (the first time, most of a minute)", 0, 0)
            fabric.run(exchange.memory, 0, 0)

            started = time.process_time()
            dispatch_cycles += exchange.dispatch()
            cpu_seconds += time.process_time() - started
            if fabric.payloads:
                exchange.run_experts(self.expert)
            started = time.process_time()
            combine_cycles += exchange.combine(self.window)
            cpu_seconds += time.process_time() - started
            if output is not None:
                output[done : done + batch.tokens] = exchange.output(results(exchange))
            done += batch.tokens
        return SimulationResult(
            policy=self.policy,
            nodes=self.topology.nodes,
            layers=len(self.batches),
            tokens=tokens,
            row_reuse=self.batches.row_reuse,
            hidden=hidden,
            window=self.window,
            parameters=asdict(self.parameters),
            cycle_ns=self.parameters.flit_bits / self.topology.rates_gbits_per_s[0],
            dispatch_cycles=dispatch_cycles,
            combine_cycles=combine_cycles,
            bound_cycles=bound_cycles,
            flit_hops=fabric.flit_hops,
            cpu_seconds=cpu_seconds,
            output=output,
        )


def simulate(
    workload: Traffic,
    topology: File,
    *,
    timing_only: bool = False,
    progress: Progress = silent,
    **options: Unpack[RunOptions],
) -> SimulationResult:
    """Dispatch and combine each layer in turn. `timing_only` changes no cycle."""
    return Run(workload, topology, options, not timing_only, progress).execute()
