"""Routes batches on one topology, under any policy."""

from functools import cached_property, partial
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from relayfab_model.progress import Progress, silent
from relayfab_model.routing.policies import (
    check_policy,
    depth_limit_for,
    route_minhop,
    route_multicast,
)
from relayfab_model.routing.trees import Trees
from relayfab_model.routing.weights import load_weights, trained_weights
from relayfab_model.topology.graph import Topology
from relayfab_model.workload.batch import Batch


class Router:
    """Without a weights file, weights are trained when a policy first needs them."""

    def __init__(
        self,
        topology: Topology,
        *,
        depth_limit: int | None = None,
        weights_file: str | PathLike[str] | None = None,
        progress: Progress = silent,
    ) -> None:
        self.topology = topology
        self.depth_limit = depth_limit_for(topology, depth_limit)
        self._loaded = None if weights_file is None else load_weights(Path(weights_file), topology)
        self._progress = progress

    @cached_property
    def weights(self) -> NDArray[np.int64]:
        if self._loaded is None:
            return trained_weights(self.topology, self._progress)
        return self._loaded

    def route(self, batch: Batch, policy: str) -> Trees:
        check_policy(policy)
        tick = partial(self._progress, f"layer {batch.layer}: routing under {policy}")
        if policy == "minhop":
            return route_minhop(self.topology, batch.sources, batch.destinations, tick)
        return route_multicast(
            self.topology,
            batch.sources,
            batch.destinations,
            self.weights,
            depth_limit=self.depth_limit,
            balance=policy == "baton",
            tick=tick,
        )
