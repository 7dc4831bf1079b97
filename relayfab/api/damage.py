"""What the failures did, for every result that can have some."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from relayfab_model.optical.network import Network
from relayfab_model.topology.graph import Topology
from relayfab_model.workload.batch import Batch
from relayfab_model.workload.evacuation import evacuated, moved_experts


@dataclass(frozen=True, kw_only=True)
class DamageReport:
    vacant_nodes: tuple[int, ...]
    """Dead, with no spare in their place."""
    dark_links: tuple[tuple[int, int], ...]
    """Between living nodes."""
    repaired_nodes: dict[str, int]
    """For each spare in use, the node that it has replaced."""
    moved_experts: tuple[tuple[int, int], ...]
    """(expert, its new home), for those that had no replica left."""


class Evacuation:
    """Moves each batch off the dead nodes, and remembers where the experts went."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._moved: set[tuple[int, int]] = set()

    def apply(self, batch: Batch, healthy: Topology, damaged: Topology) -> Batch:
        after = evacuated(batch, healthy, _vacant(healthy, damaged), self._network.homes)
        if after is not batch:
            self._moved |= moved_experts(batch, after)
        return after

    def report(self, damaged: Topology, stand_ins: Mapping[int, int]) -> DamageReport | None:
        if not self._network.failures:
            return None
        plant, vacant = self._network.plant, _vacant(self._network.healthy, damaged)
        down = ((link.ends[0].node, link.ends[1].node) for link in damaged.links if not link.up)
        return DamageReport(
            vacant_nodes=tuple(sorted(vacant)),
            dark_links=tuple(link for link in down if not vacant & set(link)),
            repaired_nodes={
                plant.name(plant.positions + spare): node for spare, node in stand_ins.items()
            },
            moved_experts=tuple(sorted(self._moved)),
        )


def _vacant(healthy: Topology, damaged: Topology) -> set[int]:
    return set(np.flatnonzero((healthy.group_of >= 0) & (damaged.group_of < 0)).tolist())
