"""`tools`: the simulators and Yosys."""

from collections.abc import Iterable

from relayfab_model.progress import Progress, silent
from relayfab_sim.tools import RECIPES, find_tool, require_tool


def tools(
    *, install: Iterable[str] = (), progress: Progress = silent
) -> dict[str, dict[str, str] | None]:
    """Each tool's `program` and `version`, or None, after fetching those missing in `install`."""
    for name in install:
        require_tool(name, progress)
    found = {name: find_tool(name) for name in RECIPES}
    return {
        name: {"program": str(tool.program), "version": tool.version} if tool else None
        for name, tool in found.items()
    }
