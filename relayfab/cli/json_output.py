"""Standard output for programs."""

import dataclasses
import json
from typing import Any

_ARRAYS = ("output", "links", "loads")


def fields_of(result: Any) -> dict[str, Any]:
    """A result's fields, less its arrays."""
    names = [field.name for field in dataclasses.fields(result) if field.name not in _ARRAYS]
    return {name: getattr(result, name) for name in names}


def print_json(document: dict[str, Any]) -> None:
    def plain(value: Any) -> Any:
        return fields_of(value) if dataclasses.is_dataclass(value) else str(value)

    print(json.dumps(document, default=plain))
