"""Puts the controllers' fault registers into words, with the switches' names."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from relayfab_model.optical.plant.layout import Layout
from relayfab_model.spec.optical import FaultKind
from relayfab_model.spec.wiring import End


class Report(NamedTuple):
    """One fault register. `end` is a position and a physical port."""

    end: End
    kind: FaultKind
    switch: int
    heard: End


def explain(layout: Layout, reports: list[Report], dead: Mapping[int, int]) -> list[str]:
    """`dead` is the positions whose nodes are of no more use, each with its node."""
    plant = layout.plant
    lines = [
        f"node {plant.name(node)} is dead"
        if node == position
        else f"{plant.name(node)}, for node {plant.name(position)}, is dead or gets no light"
        for position, node in dead.items()
    ]
    strangers = [each for each in reports if each.kind in (FaultKind.STUCK, FaultKind.MISCABLED)]
    for switch in sorted({each.switch for each in strangers if each.kind == FaultKind.STUCK}):
        lines.append(f"switch {plant.switches[switch].name} is stuck in the wrong state")
    miscabled = {each.end: each for each in strangers if each.kind == FaultKind.MISCABLED}
    for end, report in miscabled.items():
        if end < layout.far[end] or layout.far[end] not in miscabled:
            lines.append(_miscabled(layout, report))

    heard_wrong = {end for each in strangers for end in (each.end, layout.far[each.end])}
    dark = sorted({min(each.end, layout.far[each.end]) for each in reports} - heard_wrong)
    crossings = Counter(switch for end in dark for switch in layout.paths[end].switches)
    for end in dark:
        shared = [switch for switch in layout.paths[end].switches if crossings[switch] > 1]
        cause = f": {_switches(layout, shared)} has failed" if shared else ""
        lines.append(
            f"link {plant.name(end.node)}-{plant.name(layout.far[end].node)} is dark{cause}"
        )
    return lines


def _miscabled(layout: Layout, report: Report) -> str:
    """The light left its path somewhere, and the switch that the controller names is the first."""
    name, expected = layout.plant.name, layout.far[report.end]
    suspects = layout.paths[report.end].switches
    return (
        f"{_switches(layout, suspects) if suspects else 'a fibre'} is miscabled: "
        f"port {report.end.port} of node {name(report.end.node)} hears port {report.heard.port} "
        f"of node {name(report.heard.node)}, not port {expected.port} of node {name(expected.node)}"
    )


def _switches(layout: Layout, switches: list[int]) -> str:
    return "switch " + " or ".join(layout.plant.switches[switch].name for switch in switches)
