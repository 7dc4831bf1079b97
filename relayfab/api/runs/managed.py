"""A run on a fabric that regroups, or fails, while it is in use."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from relayfab.api.damage import damage_report
from relayfab.api.fitting import router_for
from relayfab.api.options import RunOptions
from relayfab.api.runs.run import COMPILING, HostResults, Results, Run, SimulationResult, Timeline
from relayfab_model.management.optical_fabric import OpticalFabric
from relayfab_model.management.schedule import Job, Schedule, Work
from relayfab_model.optical.network import Network
from relayfab_model.optical.plant.layout import Layout
from relayfab_model.progress import Progress
from relayfab_model.relay.exchange import Exchange
from relayfab_model.spec.errors import InputError
from relayfab_model.topology.graph import Topology
from relayfab_model.workload.workload import Traffic


class ManagedRun(Run):
    def __init__(
        self,
        workload: Traffic,
        network: Network,
        options: RunOptions,
        payloads: bool,
        progress: Progress,
    ) -> None:
        # The failures size the relay's depth limit. Nothing else is told of them.
        topologies = [layout.healthy for layout in network.layouts]
        for layout in network.layouts:
            with suppress(InputError):  # refused if the supervisor comes to find it so
                topologies.append(network.damaged(layout))
        super().__init__(workload, network, topologies, options, payloads, progress)
        self._options = options
        router_for(network.healthy, network.healthy, options, progress)  # checks its options
        self.fabric = OpticalFabric(
            network.layouts[0],
            self.parameters,
            switch_cycles=self.switch_cycles,
            **self._fabric_options,
        )
        self._values = list(self.activations) if payloads else []
        self._results: Results = HostResults()

    def execute(self, results: Results | None = None) -> SimulationResult:
        self._results = results or self._results
        work = Work(len(self.batches), self.window, self._prepare)
        schedule = Schedule(self.fabric, self.network, work, self._progress)
        self._progress(COMPILING, 0, 0)
        self.fabric.compile()
        schedule.run()

        supervisor, attempts = schedule.supervisor, schedule.attempts
        last = len(self.network.layouts) - 1
        finished = [each for each in attempts if (each.stage, each.outcome) == (last, "done")]
        by_group = [
            [each for each in finished if each.nodes[0] in group]
            for group in supervisor.layout.partition
        ]
        counts = [
            [
                (each.tokens, each.dispatch_cycles, each.combine_cycles, each.bound_cycles)
                for each in own
            ]
            for own in by_group
        ]
        return self._result(
            self.fabric,
            [own[-1].nodes for own in by_group],
            np.array(counts).swapaxes(0, 1),
            cpu_seconds=self.fabric.cpu_seconds,
            damage=damage_report(
                self.network, supervisor.topology(), supervisor.stand_ins, self._evacuation.moved
            ),
            timeline=Timeline(
                cycles=schedule.cycles,
                switch_cycles=self.switch_cycles,
                replays=sum(each.outcome == "abandoned" for each in attempts),
                attempts=tuple(attempts),
                reconfigurations=tuple(schedule.reconfigurations),
            ),
        )

    def _prepare(
        self,
        layer: int,
        layout: Layout,
        topology: Topology,
        index: int,
        seats: NDArray[np.int64],
        epoch: int,
    ) -> Job:
        """Routes one group's share of a layer on what the supervisor knows is left."""
        router = router_for(topology, layout.healthy, self._options, self._progress)
        router.depth_limits[index] = min(router.depth_limits[index], self.parameters.depth_limit)
        group, laid_out = router.groups[index], self.batches.batch(layer, layout.healthy)
        whole = self._evacuation.apply(laid_out, layout.healthy, topology)
        rows, batch = whole.within(index, group.members)
        exchange = Exchange(
            self.fabric,
            group.topology,
            batch,
            router.route_group(index, batch, self.policy),
            hidden=self.activations.hidden,
            epoch=epoch,
            seats=seats,
            progress=self._progress,
        )
        self._results.forget(exchange)
        if self._output is None:
            return Job(exchange, lambda: None, lambda: None)
        exchange.set_tokens(self._values[layer][rows])

        def keep_results(output: NDArray[np.float32] = self._output) -> None:
            sums = exchange.output(self._results.take_results(exchange))
            output[self._first_rows[layer] + rows] = sums

        return Job(exchange, lambda: exchange.run_experts(self.expert), keep_results)
