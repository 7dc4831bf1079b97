"""A link's latency, rate and class, from whatever its file says of it."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from relayfab_model.errors import InputError, Key, warn
from relayfab_model.io import units
from relayfab_model.io.cells import real_number
from relayfab_model.spec.sizing import LinkSpeed, flit_bits_for
from relayfab_model.topology.settings import LinkSettings

UNNAMED = "weight"
"""NetworkX's name for a number that could be anything, as one after two nodes in a list could."""
THOUSANDS = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")
_LATENCY = re.compile(
    r"(?:.*?(?:latency|delay)|lat(?=.))(?:in)?(?:([pnum]?)(s)(?:ec|econd)?s?|(cycle)s?)?",
    re.IGNORECASE,
)
_RATE_WITH_UNIT = re.compile(r".*?([kmgtKMGT]i?)(b|B|(?i:bits?|bytes?))(?i:ps|(?:per)?s(?:ec)?)")
_IN_BITS_OR_BYTES = re.compile(r"(?:^|[\W_])(?:(bps|bits?_per_s)|bytes?_per_s)\W*$")
_COUNT = re.compile(r"(?:n|num)?(?:nv)?(?:links|lanes)|(?:link)?count|multiplicity", re.IGNORECASE)
_RATE = re.compile(
    r"(?:link|data|line)?(?:rate|speed)|.*(?:bandwidth|bw|capacity|throughput)", re.IGNORECASE
)
_NEVER_A_RATE = ("id", "key", "source", "target", "index", "kind")


class LinkReading(LinkSettings):
    """What the user says of links, and what the command needs of them."""

    flit_bits: int | None = None
    timed: bool = True
    """False where only the ratios of rates matter, so that a missing unit can be assumed."""
    one_way: bool | None = None
    """True where a directed graph's links may differ by direction."""

    @property
    def cycle_ns(self) -> float:
        return (self.flit_bits or flit_bits_for(LinkSpeed(self.gbits_per_s))) / self.gbits_per_s


@lru_cache(maxsize=1024)
def quantity_and_unit(name: str) -> tuple[str, str | None] | None:
    """What an attribute's name says that it holds."""
    if name.isupper() and name.rstrip(")] ").endswith("BPS"):  # its capitals say nothing
        name = name.lower()
    plain = re.sub(r"[\W_]", "", re.sub("[µμΜ]", "u", name))
    if plain == "LinkSpeedRaw":  # the Internet Topology Zoo's
        return "rate", "b/s"
    if match := _LATENCY.fullmatch(plain):
        return "latency", "".join(filter(None, match.groups())).lower() or None
    if match := _IN_BITS_OR_BYTES.search(name):
        return "rate", "b/s" if match[1] else "B/s"
    if not (match := _RATE_WITH_UNIT.fullmatch(plain)):
        return ("rate", None) if _RATE.fullmatch(plain) else None
    if re.search(r"(?:[mgt]bs|[MGT]BP?S)$", plain):  # bits, or bytes?
        return "rate", None
    in_bytes = match[2] == "B" or match[2].lower().startswith("byte")
    return "rate", f"{match[1].capitalize()}{'B' if in_bytes else 'b'}/s"


def quantity_in(cell: str) -> str | None:
    """What a number's own unit says that it is."""
    if units.is_rate(cell):
        return "rate"
    return "latency" if units.is_latency(cell) else None


class AttributeReader:
    """For the links of one file; `finish` then says what was assumed or ignored."""

    def __init__(self, name: str, settings: LinkReading) -> None:
        self._name, self._settings = name, settings
        self._units = {"latency": settings.latency_unit, "rate": settings.rate_unit}
        self._assumed: dict[str, tuple[str, Key]] = {}
        self._unread: dict[str, set[str]] = defaultdict(set)
        self._rated: set[str] = set()
        """How links' rates were given: "stated", "assumed" or "missing"."""
        self._weights: set[Any] = set()
        """Those that could be a link's rate, and None for a link that has none."""
        self._known: dict[str, tuple[float | None, float | None, str]] = {}

    def read(self, attributes: Mapping[Any, Any]) -> tuple[float | None, float | None, str]:
        """In ns and Gb/s."""
        given = {
            str(name): str(value)
            for name, value in attributes.items()
            if name not in _NEVER_A_RATE and value is not None and str(value)
        }
        kind = str(attributes.get("kind") or "")
        if (key := repr((given, kind))) not in self._known:
            self._known[key] = (*self._quantities(given), kind)
        return self._known[key]

    def _quantities(self, given: dict[str, str]) -> tuple[float | None, float | None]:
        stated: dict[str, list[tuple[str, str, str | None]]] = {"latency": [], "rate": []}
        others = {}
        for name, value in given.items():
            if meaning := quantity_and_unit(name):
                unit = meaning[1] or _unit_beside(name, meaning[0], given)
                stated[meaning[0]].append((name, value, unit))
            elif value[0].isdigit() or name == UNNAMED:
                others[name] = value
        for name, value in list(others.items()):  # a unit shows what any attribute is
            quantity = quantity_in(value)
            if name == UNNAMED:
                quantity = quantity or self.unnamed_quantity
            if quantity and not stated[quantity]:
                stated[quantity].append((name, others.pop(name), None))
        latency, rate = (
            self._value(quantity, *min(found, key=_doubt)) if found else None
            for quantity, found in stated.items()
        )
        counts = [name for name in others if _COUNT.fullmatch(_letters(name))]
        if rate is None and counts:
            count = self._value("rate", counts[0], others.pop(counts[0]), "Gb/s")
            rate = count * self._settings.gbits_per_s
        if rate is None:
            self._rated.add("missing")
            weight = others.pop(UNNAMED, None)
            self._weights.add(weight if weight is None else _number_or_text(weight))
        for name, value in others.items():
            self._unread[name].add(value)
            if rate is None or name in counts:  # it may matter even if it is the same on all
                self._unread[name].add("")
        return latency, rate

    @property
    def unnamed_quantity(self) -> str | None:
        given = [quantity for quantity, unit in self._units.items() if unit]
        return given[0] if len(given) == 1 else None

    def _value(self, quantity: str, name: str, value: str, unit: str | None) -> float:
        parse, usual = (
            (units.latency_ns, "ns") if quantity == "latency" else (units.gbits_per_s, "Gb/s")
        )
        if quantity == "rate":
            bare = real_number(value) is not None and not (unit or self._units[quantity])
            self._rated.add("assumed" if bare else "stated")
        if (number := real_number(value)) is None:
            return parse(value)
        if THOUSANDS.fullmatch(value):
            raise InputError(f"{name} is {value}, whose comma could mark thousands; leave it out")
        if not math.isfinite(number) or number < 0 or (quantity == "rate" and not number):
            raise InputError(f"{name} must be a number above 0, not {value!r}")
        unit = unit or self._units[quantity]
        if unit is None:
            key = f"{quantity}_unit"
            if self._settings.timed:
                raise InputError(
                    f"{name} is {value}, with no unit: pass ", Key(key), ", as in ", Key(key, usual)
                )
            self._assumed[name] = usual, Key(key)
        if unit == "cycle":
            return number * self._settings.cycle_ns
        return number * parse(f"1 {unit or usual}")

    def finish(self, *, in_columns: bool = True) -> None:
        """Outside columns, it is usual to give the rates of only a few links."""
        self._check_weights()
        if "assumed" in self._rated and len(self._rated) > 1:
            raise InputError(
                f"{self._name} gives only some links' rates as bare numbers, so their unit "
                "matters: pass ",
                Key("rate_unit"),
                ", as in ",
                Key("rate_unit", "Gb/s"),
            )
        for name, (unit, key) in self._assumed.items():
            warn(f"{self._name}: taking {name!r} to be in {unit} (", key, " sets that)")
        for name in (name for name, values in self._unread.items() if len(values) > 1):
            warn(
                f"{self._name}: ignoring the links' {name!r}; if it is a rate or a latency, "
                "call it gbps or latency_ns"
            )
        if (
            in_columns
            and {"stated", "missing"} <= self._rated
            and "link_rate" not in self._settings.given
        ):
            rate = self._settings.gbits_per_s
            warn(
                f"{self._name} gives some links no rate; they get {rate:g}Gb/s (",
                Key("link_rate"),
                ")",
            )

    def _check_weights(self) -> None:
        """Weights of 1 are what NetworkX gives a graph that has none."""
        if self._weights <= {None, 1}:
            return
        if "link_rate" in self._settings.given:
            warn(f"{self._name}: ignoring the links' weights, as ", Key("link_rate"), " is given")
        elif self._settings.timed or len(self._weights) > 1 or len(self._rated) > 1:
            raise InputError(
                f"{self._name} gives its links weights with no unit. If they are rates, pass ",
                Key("rate_unit"),
                "; if latencies, ",
                Key("latency_unit"),
                "; otherwise give one link's rate with ",
                Key("link_rate"),
            )


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _number_or_text(value: str) -> float | str:
    return value if (number := real_number(value)) is None else number


def _doubt(stated: tuple[str, str, str | None]) -> tuple[bool, bool]:
    """Of two attributes, a number whose unit is known is the better."""
    _, value, unit = stated
    return unit is None, real_number(value) is None


def _unit_beside(name: str, quantity: str, given: dict[str, str]) -> str | None:
    """As `LinkSpeedUnits` is, whose value may be only a prefix."""
    is_known = units.is_rate if quantity == "rate" else units.is_latency
    for other, unit in given.items():
        if match := re.fullmatch(rf"({_letters(name)}|{quantity})?units?", _letters(other)):
            if quantity == "rate" and re.fullmatch("[kKMGT]", unit):
                return f"{unit}b/s"
            if is_known(f"1 {unit}"):
                return unit
            if match[1]:
                raise InputError(f"{other} is {unit!r}, which is not a unit of {quantity}")
    return None
