"""From what a user writes after `--topology` to a topology."""

import re
from os import PathLike
from pathlib import Path

from relayfab_model.spec.errors import InputError
from relayfab_model.topology import families, units
from relayfab_model.topology.boardfly import boardfly
from relayfab_model.topology.edge_list import read_edge_list
from relayfab_model.topology.graph import (
    DEFAULT_GBITS_PER_S,
    DEFAULT_LATENCY_NS,
    Topology,
    from_edges,
)

_EXAMPLES = {
    "expander": "expander:64,degree=6,seed=3",
    "torus": "torus:4x4x4",
    "mesh": "mesh:5x4",
    "ring": "ring:8",
    "hypercube": "hypercube:6",
    "full": "full:8",
    "boardfly": "boardfly:1024",
}


def link_defaults(latency: str | None, rate: str | None) -> tuple[float, float]:
    """In ns and Gb/s."""
    return (
        DEFAULT_LATENCY_NS if latency is None else units.latency_ns(latency),
        DEFAULT_GBITS_PER_S if rate is None else units.gbits_per_s(rate),
    )


def load_topology(
    description: str | PathLike[str], *, latency: str | None = None, rate: str | None = None
) -> Topology:
    """`latency` and `rate` are for the links that do not state their own."""
    latency_ns, gbits_per_s = link_defaults(latency, rate)
    names: list[str] = []
    family, _, arguments = str(description).partition(":")
    if isinstance(description, str) and family in _EXAMPLES and not Path(description).is_file():
        nodes, edges = _generate(family, arguments)
    elif Path(description).exists():
        names, edges = read_edge_list(Path(description))
        nodes = len(names)
    else:
        raise InputError(
            f"the topology {str(description)!r} is neither a file nor a family such as "
            "splittable:64, " + ", ".join(example.split(",")[0] for example in _EXAMPLES.values())
        )
    return from_edges(nodes, edges, latency_ns=latency_ns, gbits_per_s=gbits_per_s, names=names)


def _generate(family: str, arguments: str) -> families.Graph:
    number = r"\d{1,18}"
    pattern = {
        "expander": rf"{number}(,(degree|seed)={number})*",
        "torus": rf"{number}(x{number})*",
        "mesh": rf"{number}(x{number})*",
    }.get(family, number)
    plain = arguments.replace(" ", "").replace("×", "x").lower()
    if not re.fullmatch(pattern, plain):
        raise InputError(f"cannot read {family}:{arguments}; write it as in {_EXAMPLES[family]}")
    size, *options = plain.split(",")
    sides = [int(side) for side in size.split("x")]
    if family == "expander":
        chosen = {key: int(value) for key, value in (option.split("=") for option in options)}
        return families.expander(sides[0], **chosen)
    if family == "hypercube":
        return families.hypercube(sides[0])
    if family == "boardfly":
        return boardfly(sides[0])
    if family == "full":
        return families.full(sides[0])
    return families.grid(sides, wrap=family != "mesh")
