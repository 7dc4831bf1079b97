"""A node's parameters: those of its parts, which must agree."""

from dataclasses import dataclass

from relayfab_model.errors import InputError, Key
from relayfab_model.settings import Settings
from relayfab_model.spec.link import LinkParameters
from relayfab_model.spec.parameters import RelayParameters
from relayfab_model.spec.sizing import LinkSpeed
from relayfab_model.spec.tree_builder import BuilderParameters


@dataclass(frozen=True, kw_only=True)
class NodeParameters:
    relay: RelayParameters
    builder: BuilderParameters
    link: LinkParameters


def node_parameters(chosen: Settings, relay: RelayParameters, link: LinkSpeed) -> NodeParameters:
    """The builder and the link adapters take from the relay what they share with it."""

    def shared(part: type[Settings]) -> dict[str, int]:
        return {name: getattr(relay, name) for name in part.declared().keys() & relay.declared()}

    builder = chosen.to(BuilderParameters, **shared(BuilderParameters))
    counts = builder.nodes * builder.degree
    if chosen.given.get("load_counts", counts) < counts:
        raise InputError(
            Key("load_counts", relay.load_counts),
            f" is less than the tree builder's nodes × degree, {counts}",
        )
    adapter = shared(LinkParameters) | {"cells": relay.dispatch_cells}
    return NodeParameters(
        relay=relay.but(load_counts=max(counts, relay.load_counts)),
        builder=builder,
        link=LinkParameters.for_links(link, **chosen.chosen(LinkParameters) | adapter),
    )
