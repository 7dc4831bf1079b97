"""A node's parameters: those of its parts, which must agree."""

from collections.abc import Mapping
from dataclasses import dataclass

from relayfab_hw.link.parameters import LinkParameters, link_parameters
from relayfab_model.spec.parameters import LIMITS, RelayParameters, relay_parameters
from relayfab_model.spec.tree_builder import BUILDER_LIMITS, BuilderParameters, builder_parameters


@dataclass(frozen=True, kw_only=True)
class NodeParameters:
    relay: RelayParameters
    builder: BuilderParameters
    link: LinkParameters


def node_parameters(chosen: Mapping[str, int]) -> NodeParameters:
    """The builder and the link adapters take from the relay what they share with it."""
    relay = relay_parameters(**{name: chosen[name] for name in chosen.keys() & LIMITS})
    settled = dict(chosen) | {name: getattr(relay, name) for name in LIMITS}
    return NodeParameters(
        relay=relay,
        builder=builder_parameters(**{name: settled.get(name) for name in BUILDER_LIMITS}),
        link=link_parameters(settled | {"cells": relay.dispatch_cells}),
    )
