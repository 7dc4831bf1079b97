"""Traces in JSON and JSON Lines. docs/files.md shows the forms."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from relayfab_model.spec.errors import InputError
from relayfab_model.workload.names import GATE, LAYER, RANK, plain, warn_of_unused
from relayfab_model.workload.trace import Trace, TraceBuilder

_EXPERT_COUNTS = ("n_experts", "num_experts", "n_expert", "n_routed_experts")
_CHOICES = ("topk_ids", "layers", "routed")
_SPACE = re.compile(r"\s*")


class _Keys(NamedTuple):
    """Which of a record's keys holds what; empty if none does."""

    choices: str
    layer: str
    rank: str
    gates: str
    unused: frozenset[str]


def read_json_trace(name: str, text: str) -> Trace:
    builder = TraceBuilder()
    experts = None
    unused: set[str] = set()
    documents = list(_documents(name, text))
    alone = len(documents) == 1
    for line, document in documents:
        records = document if alone and isinstance(document, list) else [document]
        for index, record in enumerate(records):
            lines = None if alone else [line]
            try:
                experts = _add(builder, record, lines, unused) or experts
            except InputError as error:
                where = f"item {index}" if records is document else f"line {line}"
                raise InputError(f"{name}, {where}: {error}") from None
    warn_of_unused(name, unused)
    return builder.finish(name, experts)


def _documents(name: str, text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value, with the line that it starts on."""
    decoder = json.JSONDecoder()
    line, counted, end = 1, 0, 0
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", counted, start)
        counted = start
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # In JSON Lines, a record that was cut short fails only on the line after it.
            where = f"line {error.lineno}" + f" (from line {line})" * (error.lineno != line)
            raise InputError(f"{name}, {where}: not valid JSON: {error.msg}") from None
        except (RecursionError, ValueError):
            raise InputError(
                f"{name}, line {line}: nested too deep, or a number too long"
            ) from None
        yield line, document


@lru_cache(maxsize=256)
def _keys(keys: tuple[str, ...]) -> _Keys:
    layer, rank, gates = (
        next((key for key in keys if re.fullmatch(pattern, plain(key))), "")
        for pattern in (LAYER, RANK, GATE)
    )
    choices = next((key for key in _CHOICES if key in keys), "")
    layer = layer if choices == "topk_ids" else ""
    return _Keys(choices, layer, rank, gates, frozenset(keys) - {choices, layer, rank, gates})


def _stated_experts(record: dict[str, Any]) -> int | None:
    meta = record["meta"] if isinstance(record.get("meta"), dict) else record
    counts = [meta[key] for key in _EXPERT_COUNTS if meta.get(key) is not None]
    return _whole(counts[0], "the number of experts") if counts else None


def _add(
    builder: TraceBuilder, record: Any, lines: list[int] | None, unused: set[str]
) -> int | None:
    """Add one record's tokens. Returns the number of experts, if the record states it."""
    if isinstance(record, list):
        nested = bool(record) and isinstance(record[0], list)
        record = {"layers": record} if nested else {"topk_ids": record}
    if not isinstance(record, dict):
        raise InputError(f"expected an object or a list of expert ids, not {_show(record)}")

    keys, experts = _keys(tuple(record)), _stated_experts(record)
    is_meta = "meta" in record or record.get("type") == "meta" or experts is not None
    if keys.choices and (isinstance(record[keys.choices], list | dict) or not is_meta):
        unused |= keys.unused
        _add_token(builder, record, keys, lines)
    elif record and all(key.strip().isdecimal() for key in record):
        for layer, tokens in _by_layer(record):
            for token, ids in enumerate(_list(tokens, f"the tokens of layer {layer}")):
                try:
                    builder.add(layer, _ids(ids), lines=lines)
                except InputError as error:
                    raise InputError(f"layer {layer}, token {token}: {error}") from None
    elif not is_meta or any(key.isdecimal() for key in record):
        raise InputError(
            f"no expert ids: expected one of the keys {', '.join(_CHOICES)}, or only layer "
            f"numbers, but found {_show(list(record))}"
        )
    return experts


def _add_token(
    builder: TraceBuilder, record: dict[str, Any], keys: _Keys, lines: list[int] | None
) -> None:
    rank, gates = record.get(keys.rank), record.get(keys.gates)
    rank = None if rank is None else _whole(rank, "the rank")
    if keys.choices == "topk_ids":
        layer = _whole(record.get(keys.layer, 0), "the layer")
        builder.add(layer, _ids(record[keys.choices]), gates=_gates(gates), rank=rank, lines=lines)
        return
    gates_by_layer = {} if gates is None else dict(_by_layer(gates))
    for layer, ids in _by_layer(record[keys.choices]):
        builder.add(
            layer, _ids(ids), gates=_gates(gates_by_layer.get(layer)), rank=rank, lines=lines
        )


def _by_layer(layers: Any) -> list[tuple[int, Any]]:
    if isinstance(layers, dict):
        return [(_whole(key, "the layer"), value) for key, value in layers.items()]
    return list(enumerate(_list(layers, "the layers")))


def _ids(value: Any) -> list[int]:
    ids = _list(value, "expert ids")
    return [item if type(item) is int else _whole(item, "an expert id") for item in ids]


def _gates(value: Any) -> list[float] | None:
    if value is None:
        return None
    try:
        return [float(item) for item in _list(value, "gate weights")]
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"gate weights must be a list of numbers, not {_show(value)}") from None


def _list(value: Any, what: str) -> list[Any]:
    if not isinstance(value, list):
        raise InputError(f"{what} must be a list, not {_show(value)}")
    return value


def _whole(value: Any, what: str) -> int:
    if type(value) is int or (type(value) is float and value.is_integer()):
        return int(value)
    if isinstance(value, str) and re.fullmatch(r"\s*-?[0-9]{1,18}\s*", value):
        return int(value)
    raise InputError(f"{what} must be a whole number, not {_show(value)}")


def _show(value: Any) -> str:
    text = json.dumps(value)
    return text if len(text) <= 60 else text[:57] + "..."
