"""Traces in JSON and JSON Lines. docs/inputs.md shows the forms."""

import json
import re
from collections.abc import Iterator
from typing import Any

from relayfab_model.spec.errors import InputError
from relayfab_model.workload.trace import Trace, TraceBuilder

_EXPERT_COUNTS = ("n_experts", "num_experts", "n_expert", "n_routed_experts")
_CHOICES = ("topk_ids", "layers", "routed")
_SPACE = re.compile(r"\s*")


def read_json_trace(name: str, text: str) -> Trace:
    builder = TraceBuilder()
    experts = None
    documents = list(_documents(name, text))
    for line, document in documents:
        alone = len(documents) == 1
        records = document if alone and isinstance(document, list) else [document]
        for index, record in enumerate(records):
            lines = None if alone else [line]
            try:
                experts = _add(builder, record, lines) or experts
            except InputError as error:
                where = f"item {index}" if records is document else f"line {line}"
                raise InputError(f"{name}, {where}: {error}") from None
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


def _add(builder: TraceBuilder, record: Any, lines: list[int] | None) -> int | None:
    """Add one record's tokens. Returns the number of experts, if the record states it."""
    if isinstance(record, list):
        nested = bool(record) and isinstance(record[0], list)
        record = {"layers": record} if nested else {"topk_ids": record}
    if not isinstance(record, dict):
        raise InputError(f"expected an object or a list of expert ids, not {_show(record)}")

    rank = None if record.get("rank") is None else _whole(record["rank"], "the rank")
    if "meta" in record or record.get("type") == "meta":
        meta = record["meta"] if isinstance(record.get("meta"), dict) else record
        counts = [meta[key] for key in _EXPERT_COUNTS if meta.get(key) is not None]
        if "meta" in record and any(isinstance(record.get(key), list | dict) for key in _CHOICES):
            _add(builder, {key: value for key, value in record.items() if key != "meta"}, lines)
        return _whole(counts[0], "the number of experts") if counts else None
    if "topk_ids" in record:
        layer = _whole(record.get("layer", 0), "the layer")
        gates = _gates(record.get("topk_weights"))
        builder.add(layer, _ids(record["topk_ids"]), gates=gates, rank=rank, lines=lines)
    elif "layers" in record or "routed" in record:
        for layer, ids in _by_layer(record["routed" if "routed" in record else "layers"]):
            builder.add(layer, _ids(ids), rank=rank, lines=lines)
    elif record and all(key.strip().isdecimal() for key in record):
        for layer, tokens in _by_layer(record):
            for token, ids in enumerate(_list(tokens, f"the tokens of layer {layer}")):
                try:
                    builder.add(layer, _ids(ids), lines=lines)
                except InputError as error:
                    raise InputError(f"layer {layer}, token {token}: {error}") from None
    else:
        raise InputError(
            f"no expert ids: expected one of the keys {', '.join(_CHOICES)}, or layer numbers, "
            f"but found {_show(list(record))}"
        )
    return None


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
