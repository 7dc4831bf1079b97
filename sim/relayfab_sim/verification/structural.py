"""Line and toggle coverage, from the points that Verilator counts."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from relayfab_sim.verification.bundled import Bundle, Line

FLAGS = ("--coverage-line", "--coverage-toggle", "--coverage-max-width", "2048")
_POINT = re.compile(r"^C '(.*)' (\d+)$", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class ModuleCoverage:
    """Over all the module's instances."""

    module: str
    lines: int
    """Those with a block or a branch. One is covered once every block and branch on it has run."""
    lines_covered: int
    toggles: int
    """A rise and a fall for each bit."""
    toggles_covered: int
    uncovered: tuple[Line, ...]


def _points(data: str) -> Iterator[tuple[dict[str, str], int]]:
    for point, count in _POINT.findall(data):
        yield dict(part.split("\2", 1) for part in point.split("\1")[1:]), int(count)


def read_coverage(data: Path, bundle: Bundle) -> tuple[ModuleCoverage, ...]:
    counts: dict[str, dict[tuple[bool, str, int, str, str], int]] = defaultdict(dict)
    for keys, count in _points(data.read_text(errors="replace")):
        kind, _, module = keys["page"].partition("/")
        if (source := Path(keys["f"]).stem) in bundle.sources:
            point = (kind == "v_toggle", source, int(keys["l"]), keys.get("n", ""), keys["o"])
            counts[module][point] = counts[module].get(point, 0) + count
    modules = []
    for module, points in sorted(counts.items()):
        toggles = [count for (toggle, *_), count in points.items() if toggle]
        lines = {point[1:3] for point in points if not point[0]}
        missed = sorted({point[1:3] for point, count in points.items() if not point[0] | count})
        modules.append(
            ModuleCoverage(
                module=module,
                lines=len(lines),
                lines_covered=len(lines) - len(missed),
                toggles=len(toggles),
                toggles_covered=sum(map(bool, toggles)),
                uncovered=tuple(bundle.line(*place) for place in missed),
            )
        )
    return tuple(modules)
