"""A link's latency, rate and class, from whatever its file says of it."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from relayfab_model.cells import real_number
from relayfab_model.spec.errors import InputError, warn
from relayfab_model.spec.parameters import DEFAULTS, flag
from relayfab_model.topology import units
from relayfab_model.topology.graph import DEFAULT_GBITS_PER_S, DEFAULT_LATENCY_NS

UNNAMED = "weight"
"""NetworkX's name for a number that could be anything, as one after two nodes in a list could."""
_LATENCY = re.compile(r"(?:link)?(?:latency|delay)(?:in)?(ps|ns|us|ms)?", re.IGNORECASE)
_RATE = re.compile(
    r"(?i:(?:link)?(?:rate|bandwidth|bw|capacity|speed)?(?:in)?)"
    r"(?:([mgtMGT])(b|B|(?i:bits?|bytes?))(?i:ps|pers|s))?"
)


@dataclass(frozen=True, kw_only=True)
class LinkSettings:
    """What the user says of links. The fields are flags."""

    link_latency: str | None = None
    link_rate: str | None = None
    latency_unit: str | None = None
    rate_unit: str | None = None
    flit_bits: int | None = None
    timed: bool = True
    """False where only the ratios of rates matter, so that a missing unit can be assumed."""

    def __post_init__(self) -> None:
        for name, known, example in (
            ("latency_unit", units.is_latency, "ns or us"),
            ("rate_unit", units.is_rate, "Gb/s or GB/s"),
        ):
            if (unit := getattr(self, name)) is not None and not known(f"1 {unit}"):
                raise InputError(f"{flag(name)} is a unit such as {example}, not {unit!r}")

    @property
    def latency_ns(self) -> float:
        """Of a link that states none."""
        given = self.link_latency
        return DEFAULT_LATENCY_NS if given is None else units.latency_ns(given)

    @property
    def gbits_per_s(self) -> float:
        return DEFAULT_GBITS_PER_S if self.link_rate is None else units.gbits_per_s(self.link_rate)

    @property
    def cycle_ns(self) -> float:
        return (self.flit_bits or DEFAULTS["flit_bits"]) / self.gbits_per_s


def is_attribute(name: str) -> bool:
    return name.lower() in (UNNAMED, "kind") or _quantity_and_unit(name) is not None


def _quantity_and_unit(name: str) -> tuple[str, str | None] | None:
    plain = re.sub(r"[\W_]", "", name.replace("µ", "u"))
    if plain == "LinkSpeedRaw":  # the Internet Topology Zoo's
        return "rate", "b/s"
    if match := _LATENCY.fullmatch(plain):
        return "latency", match[1] and match[1].lower()
    if (match := _RATE.fullmatch(plain)) and plain.lower() not in ("", "link", "in"):
        if not match[1] or re.search(r"(?:[mgt]bs|[MGT]BP?S)$", plain):  # bits, or bytes?
            return "rate", None
        in_bytes = match[2] == "B" or match[2].lower().startswith("byte")
        return "rate", f"{match[1].upper()}{'B' if in_bytes else 'b'}/s"
    return None


class AttributeReader:
    """For the links of one file; `finish` then says what was assumed or ignored."""

    def __init__(self, name: str, settings: LinkSettings) -> None:
        self._name, self._settings = name, settings
        self._units = {"latency": settings.latency_unit, "rate": settings.rate_unit}
        self._remarks: dict[str, str] = {}
        self._weights: set[str] = set()

    def read(self, attributes: Mapping[Any, Any]) -> tuple[float | None, float | None, str]:
        """In ns and Gb/s."""
        stated: dict[str, list[tuple[str, Any, str | None]]] = {"latency": [], "rate": []}
        for name, value in attributes.items():
            if value not in (None, "") and (meaning := _quantity_and_unit(str(name))):
                stated[meaning[0]].append((name, value, meaning[1]))
        if (weight := attributes.get(UNNAMED)) not in (None, ""):
            if (quantity := self.unnamed_quantity) and not stated[quantity]:
                stated[quantity].append((UNNAMED, weight, None))
            else:
                self._weights.add(repr(weight))
        latency, rate = (
            self._value(quantity, *min(found, key=lambda each: each[2] is None)) if found else None
            for quantity, found in stated.items()
        )
        return latency, rate, str(attributes.get("kind") or "")

    def ignore(self, column: str) -> None:
        self._remarks[column] = f"ignoring the column {column!r}"

    @property
    def unnamed_quantity(self) -> str | None:
        given = [quantity for quantity, unit in self._units.items() if unit]
        return given[0] if len(given) == 1 else None

    def _value(self, quantity: str, name: str, value: Any, unit: str | None) -> float:
        parse, usual = (
            (units.latency_ns, "ns") if quantity == "latency" else (units.gbits_per_s, "Gb/s")
        )
        if (number := real_number(str(value))) is None:
            return parse(str(value))
        if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", str(value)):
            raise InputError(f"{name} is {value}, whose comma could mark thousands; leave it out")
        if not math.isfinite(number) or number < 0 or (quantity == "rate" and not number):
            raise InputError(f"{name} must be a number above 0, not {value!r}")
        unit = unit or self._units[quantity]
        if unit is None:
            if self._settings.timed:
                raise InputError(
                    f"{name} is {value}, with no unit: pass --{quantity}-unit, as in "
                    f"--{quantity}-unit {usual}"
                )
            self._remarks[name] = f"taking {name!r} to be in {usual} (--{quantity}-unit sets that)"
        return number * parse(f"1 {unit or usual}")

    def finish(self) -> None:
        for message in self._remarks.values():
            warn(f"{self._name}: {message}")
        if len(self._weights) > 1:
            warn(
                f"{self._name}: ignoring the links' weights; if they are rates pass --rate-unit, "
                "and if latencies --latency-unit"
            )
