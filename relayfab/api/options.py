"""The keyword arguments that several functions share. None always asks for the default."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from relayfab_model.spec.parameters import LIMITS

File = str | PathLike[str]


class LinkOptions(TypedDict, total=False):
    link_latency: str | None
    link_rate: str | None


class RelayOptions(TypedDict, total=False):
    degree: int | None
    flit_bits: int | None
    chunk_bytes: int | None
    cells: int | None
    depth_limit: int | None
    tree_nodes: int | None
    max_pairs: int | None
    lanes: int | None
    banks: int | None
    reducers: int | None
    sum_cells: int | None
    memory_latency: int | None
    adder_latency: int | None
    hop_latency: int | None
    partial_bits: int | None


class FabricOptions(RelayOptions, LinkOptions, total=False):
    pass


class OcsOptions(TypedDict, total=False):
    levels: int | None
    timer_bits: int | None


class VerilogOptions(FabricOptions, OcsOptions, total=False):
    pass


class RunOptions(FabricOptions, total=False):
    fail: Sequence[str] | None
    spares: int | None
    retrain: bool | None
    regroup: Sequence[str] | None
    switch_time: str | None
    policy: str | None
    training: str | None
    dispatch_format: str | None
    intermediate: int | None
    tflops: float | None
    memory_rate: str | None
    backward: bool | None
    gradients: File | NDArray[Any] | None
    expert_backward: Callable[[int, NDArray[np.float32], NDArray[np.float32]], NDArray[Any]] | None
    seed: int | None
    link_weights: File | None
    hidden: int | None
    window: int | None
    stall: float | None
    activations: File | NDArray[Any] | None
    expert: Callable[[int, NDArray[np.float32]], NDArray[Any]] | None


def check_names(options: Mapping[str, object], allowed: type) -> None:
    """`**options` would otherwise swallow a misspelt name."""
    for name in sorted(options.keys() - allowed.__annotations__.keys()):
        raise TypeError(f"unexpected keyword argument {name!r}")


def relay_options(options: Mapping[str, Any]) -> dict[str, int]:
    """The relay's parameters that were given a value."""
    return {name: options[name] for name in LIMITS if options.get(name) is not None}
