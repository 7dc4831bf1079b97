"""A run on a fabric that does not change. Its groups share each barrier."""

import time

import numpy as np

from relayfab.api.damage import damage_report
from relayfab.api.fitting import router_for
from relayfab.api.options import RunOptions
from relayfab.api.runs.run import COMPILING, HostResults, Results, Run, SimulationResult
from relayfab_model.optical.network import Network
from relayfab_model.progress import Progress
from relayfab_model.relay.exchange import Driver, Exchange
from relayfab_model.relay.fabric import Fabric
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

    def execute(
        self, driver: Driver | None = None, results: Results | None = None
    ) -> SimulationResult:
        fabric, topology, groups = self.fabric, self.topology, self.router.groups
        results, values, cpu_seconds = results or HostResults(), iter(self.activations), 0.0
        counts = np.zeros((len(self.batches), len(groups), 4), np.int64)
        for index, laid_out in enumerate(self.batches):
            batch = self._evacuation.apply(laid_out, self.network.healthy, topology)
            exchange = Exchange(
                fabric,
                topology,
                batch,
                self.router.route(batch, self.policy),
                hidden=self.activations.hidden,
                epoch=index,
                driver=driver,
                progress=self._progress,
            )
            if fabric.payloads:
                exchange.set_tokens(next(values))
            self._progress(COMPILING, 0, 0)
            fabric.run(exchange.memory, 0, 0)

            started = time.process_time()
            exchange.dispatch()
            cpu_seconds += time.process_time() - started
            dispatch = exchange.phase_cycles
            if fabric.payloads:
                exchange.run_experts(self.expert)
            started = time.process_time()
            exchange.combine(self.window)
            cpu_seconds += time.process_time() - started
            if self._output is not None:
                rows = slice(*self._first_rows[index : index + 2])
                self._output[rows] = exchange.output(results.take_results(exchange))
            tokens = np.bincount(batch.sources, minlength=topology.nodes)
            combine, bounds = exchange.phase_cycles, exchange.bounds
            counts[index] = [
                (
                    tokens[nodes].sum(),
                    dispatch[nodes].max(),
                    combine[nodes].max(),
                    bounds[arcs].max(),
                )
                for _, nodes, arcs in groups
            ]
        damage = damage_report(
            self.network, topology, self.network.stand_ins, self._evacuation.moved
        )
        return self._result(fabric, topology.groups, counts, cpu_seconds=cpu_seconds, damage=damage)
