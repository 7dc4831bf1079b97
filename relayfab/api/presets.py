"""Named sets of options. docs/synthesis.md has what each was measured to do."""

from collections.abc import Mapping
from typing import Any

from relayfab_model.spec.errors import InputError

PRESETS: dict[str, dict[str, int | str]] = {
    "fpga": {
        "degree": 4,
        "flit_bits": 64,
        "chunk_bytes": 1024,
        "cells": 25,
        "depth_limit": 6,
        "tree_nodes": 16,
        "lanes": 2,
        "banks": 2,
        "reducers": 3,
        "sum_cells": 4,
        "memory_latency": 4,
        "adder_latency": 8,
        "hop_latency": 1,
        "pipelined": 1,
        "link_rate": "6.4Gb/s",
        "link_latency": "500ns",
    }
}


def with_preset(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that have a value, over those of the preset that they name."""
    given = {name: value for name, value in options.items() if value is not None}
    if (name := given.pop("preset", None)) is None:
        return given
    if not isinstance(name, str) or name not in PRESETS:
        raise InputError(f"there is no preset {name!r}; there is {', '.join(PRESETS)}")
    return PRESETS[name] | given
