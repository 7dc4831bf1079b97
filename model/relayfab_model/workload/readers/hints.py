"""What a user can say about a trace that its file does not."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from relayfab_model.spec.errors import InputError
from relayfab_model.spec.parameters import check_range, flag
from relayfab_model.workload.trace import MAX_EXPERTS, MAX_LAYERS, MAX_TOP_K

IDS, GATES, SCORES, LOGITS = VALUES = ("ids", "gates", "scores", "logits")
TOKENS, LAYERS = AXES = ("tokens", "layers")


@dataclass(frozen=True, kw_only=True)
class Hints:
    experts: int | None = None
    top_k: int | None = None
    layers: int | None = None
    values: str | None = None
    first_axis: str | None = None
    key: str | None = None
    padding_id: int | None = None
    first_id: int | None = None
    drop_warmup: bool | None = None

    def __post_init__(self) -> None:
        for name, least, most in (
            ("experts", 1, MAX_EXPERTS),
            ("top_k", 1, MAX_TOP_K),
            ("layers", 1, MAX_LAYERS),
            ("first_id", 0, 1),
        ):
            if getattr(self, name) is not None:
                check_range(name, getattr(self, name), least, most)
        for name, choices in (("values", VALUES), ("first_axis", AXES)):
            if (given := getattr(self, name)) not in (None, *choices):
                raise InputError(f"{flag(name)} is one of {', '.join(choices)}, not {given!r}")


@contextmanager
def within(place: str, joint: str = ": ") -> Iterator[None]:
    """Says where an error is."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}{joint}{error}") from None
