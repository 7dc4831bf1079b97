"""Fits a relay to the topologies that it must serve."""

from collections.abc import Sequence

from relayfab_model.errors import InputError, Key
from relayfab_model.routing.depth import depth_limit_for, largest_tree
from relayfab_model.spec.parameters import MAX_DEGREE, RelayParameters, RelaySettings
from relayfab_model.topology.graph import Topology


def relay_for(
    topologies: Sequence[Topology],
    settings: RelaySettings,
    in_rounds: bool = False,
    /,
    **defaults: int,
) -> RelayParameters:
    """What neither `settings` nor `defaults` has is made large enough for every tree.

    It gets a load summer if trees may be planned `in_rounds`.
    """
    chosen = defaults | settings.chosen(RelaySettings)
    first, widest = topologies[0], max(topologies, key=lambda topology: topology.diameter)
    degree = chosen.setdefault("degree", min(first.ports, MAX_DEGREE))
    if degree < first.ports:
        ends = (end for link in first.links for end in link.ends)
        raise InputError(
            f"node {first.name(max(ends, key=lambda end: end.port).node)} has {first.ports} ports, "
            "and the relay's ",
            Key("degree"),
            f" is {degree} (it can be at most {MAX_DEGREE})",
        )
    if widest.diameter > (deepest := settings.most("depth_limit")):
        raise InputError(
            f"the topology's diameter is {widest.diameter}, and a relay's trees can be at most "
            f"{deepest} deep"
        )
    depth_limit = max(depth_limit_for(each, chosen.get("depth_limit")) for each in topologies)
    pairs = chosen.get("max_pairs", RelaySettings.max_pairs)
    largest = max(largest_tree(each, pairs, depth_limit) for each in topologies)
    chosen.setdefault("tree_nodes", min(largest, settings.most("tree_nodes")))
    if in_rounds:
        nodes = max(len(group) for each in topologies for group in each.groups)
        chosen.setdefault("load_counts", nodes * degree)
    parameters = RelayParameters.for_links(
        first.link_speed, **chosen | {"depth_limit": depth_limit}
    )
    if parameters.tree_nodes <= widest.diameter:
        raise InputError(
            Key("tree_nodes"),
            f" is {parameters.tree_nodes}, and the longest shortest path has "
            f"{widest.diameter + 1} nodes",
        )
    return parameters
