"""A run on a fabric that does not change. Its groups share each barrier."""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from relayfab.api.damage import damage_report
from relayfab.api.fitting import router_for
from relayfab.api.options import RunOptions
from relayfab.api.runs.backward import Backward
from relayfab.api.runs.result import SimulationResult
from relayfab.api.runs.run import COMPILING, HostResults, Results, Run
from relayfab_model.optical.network import Network
from relayfab_model.progress import Progress
from relayfab_model.relay.backward import gradients_of, run_experts_backward
from relayfab_model.relay.exchange import Arrivals, Driver, Exchange
from relayfab_model.relay.fabric import Fabric
from relayfab_model.relay.host.formats import SUM_FORMATS, Payload
from relayfab_model.relay.host.loading import token_flits
from relayfab_model.workload.workload import Traffic


class FixedRun(Run):
    def __init__(
        self,
        workload: Traffic,
        network: Network,
        options: RunOptions,
        payloads: bool,
        progress: Progress,
    ) -> None:
        self.topology = topology = network.topology
        super().__init__(workload, network, [topology], options, payloads, progress)
        self.router = router_for(topology, network.healthy, options, progress)
        cables = topology.cables(self.parameters.flit_bits)
        self.fabric = Fabric(topology.nodes, cables, self.parameters, **self._fabric_options)
        self._backward = Backward.asked_for(
            options, self.batches, self.activations.hidden, payloads
        )
        if self._backward:
            reply = self.activations.hidden + self.parameters.max_pairs
            token_flits(Payload(SUM_FORMATS[self.parameters.partial_bits], reply), self.parameters)
        self._cpu_seconds = 0.0

    def execute(
        self, driver: Driver | None = None, results: Results | None = None
    ) -> SimulationResult:
        fabric, topology, backward = self.fabric, self.topology, self._backward
        results, values, layers = results or HostResults(), iter(self.activations), []
        epochs = itertools.count()
        for index, laid_out in enumerate(self.batches):
            batch = self._evacuation.apply(laid_out, self.network.healthy, topology)
            trees = self.router.route(batch, self.policy)
            start = partial(self._exchange, fabric, topology, batch, trees, driver=driver)
            exchange, seen = start(epoch=next(epochs)), list[Arrivals]()
            experts = partial(exchange.run_experts, self.expert, seen if backward else None)
            cycles = self._both_phases(exchange, values, experts)
            if self._output is not None:
                rows = slice(*self._first_rows[index : index + 2])
                self._output[rows] = exchange.output(results.take_results(exchange))
            layers.append(
                [
                    self._figures(exchange, group, *cycles[:, nodes].max(axis=1).tolist())
                    for group, nodes in enumerate(topology.groups)
                ]
            )
            if backward:
                exchange = start(epoch=next(epochs), extra_values=self.parameters.max_pairs)
                experts = partial(
                    run_experts_backward, exchange, seen, self.expert, backward.expert
                )
                backward.cycles += self._both_phases(exchange, backward.upstream, experts).max(
                    axis=1
                )
                if fabric.payloads:
                    backward.gradients.append(
                        gradients_of(exchange, results.take_results(exchange))
                    )
        moved = self._evacuation.moved
        return self._result(
            fabric,
            topology.groups,
            layers,
            cpu_seconds=self._cpu_seconds,
            damage=damage_report(self.network, topology, self.network.stand_ins, moved),
            backward=backward.result() if backward else None,
        )

    def _both_phases(
        self, exchange: Exchange, values: Iterator[NDArray[np.float32]], experts: Callable[[], None]
    ) -> NDArray[np.int64]:
        """[(dispatch, combine), nodes]: the cycles that each host waited."""
        if self.fabric.payloads:
            exchange.set_tokens(next(values))
        self._progress(COMPILING, 0, 0)
        self.fabric.run(exchange.memory, 0, 0)
        dispatch = self._timed(exchange, exchange.dispatch)
        if self.fabric.payloads:
            experts()
        return np.array([dispatch, self._timed(exchange, partial(exchange.combine, self.window))])

    def _timed(self, exchange: Exchange, phase: Callable[[], int]) -> NDArray[np.int64]:
        started = time.process_time()
        phase()
        self._cpu_seconds += time.process_time() - started
        return exchange.phase_cycles
