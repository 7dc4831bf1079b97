"""Reads a trace in whichever form it has, and checks what all forms share."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relayfab_model.files import read_array, read_text
from relayfab_model.spec.errors import InputError, warn
from relayfab_model.spec.parameters import check_range
from relayfab_model.workload.csv_trace import read_csv_trace
from relayfab_model.workload.json_trace import read_json_trace
from relayfab_model.workload.trace import (
    MAX_EXPERTS,
    MAX_TOP_K,
    NO_EXPERT,
    Layer,
    Trace,
    equal_gates,
)


def read_trace(path: Path) -> Trace:
    """As the file has it; `checked` comes next."""
    if not path.exists():
        raise InputError(f"the trace {str(path)!r} is not a file, `uniform` or `zipf`")
    if path.suffix.lower() == ".npy":
        return trace_from_array(str(path), read_array(path))
    text = read_text(path)
    if not text.strip():
        raise InputError(f"{path} is empty")
    is_json = text.lstrip().startswith(("{", "[")) or path.suffix.lower() in (".json", ".jsonl")
    return read_json_trace(str(path), text) if is_json else read_csv_trace(str(path), text)


def trace_from_array(name: str, ids: NDArray[Any]) -> Trace:
    if ids.dtype.kind not in "iu" or ids.ndim not in (2, 3) or not ids.size:
        raise InputError(
            f"{name} must hold integer expert ids, [tokens, k] or [tokens, layers, k], "
            f"not {ids.dtype} of shape {list(ids.shape)}"
        )
    if ids.shape[-1] > MAX_TOP_K:
        raise InputError(
            f"{name}: a token chooses {ids.shape[-1]} experts; the limit is {MAX_TOP_K}"
        )
    if int(ids.max()) >= 1 << 62:
        raise InputError(f"{name}: the expert id {ids.max()} is out of range")
    layers = ids.reshape(len(ids), -1, ids.shape[-1]).transpose(1, 0, 2).astype(np.int64, order="C")
    return Trace(
        name, tuple(Layer(n, rows, equal_gates(rows)) for n, rows in enumerate(layers)), None
    )


def checked(
    trace: Trace, *, experts: int | None, padding_id: int | None, layer: int | None
) -> tuple[tuple[Layer, ...], int]:
    """The layers to run, and the number of experts. Every id is in range or NO_EXPERT."""
    if not trace.layers:
        raise InputError(f"{trace.name} has no tokens")
    if experts is not None and trace.experts not in (None, experts):
        warn(f"{trace.name} states {trace.experts} experts; using --experts {experts}")
    count = trace.experts if experts is None else experts
    if count is not None:
        check_range("experts", count, 1, MAX_EXPERTS)
    layers = [_valid(trace.name, each, count, padding_id) for each in trace.layers]
    if count is None:
        count = max(1, 1 + max(int(each.experts.max()) for each in layers))
        warn(
            f"{trace.name} does not say how many experts there are; taking {count}, from its "
            "largest id (--experts sets the number)"
        )
    if layer is not None:
        numbers = [each.number for each in layers]
        if layer not in numbers:
            listed = f"{numbers[0]} to {numbers[-1]}" if len(numbers) > 8 else str(numbers)[1:-1]
            raise InputError(f"{trace.name} has no layer {layer}; its layers are {listed}")
        layers = [layers[numbers.index(layer)]]
    return _without_dense(trace.name, layers), count


def _valid(name: str, layer: Layer, count: int | None, padding_id: int | None) -> Layer:
    ids = layer.experts
    if padding_id is not None:
        ids = np.where(ids == padding_id, NO_EXPERT, ids)
    limit = MAX_EXPERTS if count is None else count
    for token, slot in np.argwhere((ids < NO_EXPERT) | (ids >= limit))[:1]:
        raise InputError(
            f"{name}, {layer.where(token, slot)}: expert id {ids[token, slot]} is out of range "
            f"for {limit} experts (0 to {limit - 1}); if it means no expert, "
            f"pass --padding-id {ids[token, slot]}"
        )
    for token, slot in np.argwhere(~np.isfinite(layer.gates) & (ids != NO_EXPERT))[:1]:
        raise InputError(f"{name}, {layer.where(token, slot)}: a gate weight is not finite in FP32")
    return replace(layer, experts=ids)


def _without_dense(name: str, layers: list[Layer]) -> tuple[Layer, ...]:
    dense = [each.number for each in layers if each.experts.shape[1] > 1 and not each.experts.any()]
    if len(dense) == len(layers):
        raise InputError(
            f"{name}: layer {str(dense)[1:-1]} is all zeros, so dense; nothing to route"
        )
    if dense:
        warn(
            f"{name}: skipping layer {str(dense)[1:-1]}: all its ids are 0, so it is a dense layer"
        )
    return tuple(each for each in layers if each.number not in dense)
