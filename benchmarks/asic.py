"""Area, clock rate and power in a cell library: `python benchmarks/asic.py LIBERTY …`."""

import argparse
from pathlib import Path
from typing import Any

from tables import heading, row

import relayfab
from relayfab.commands.synth import SynthResult

UNITS: dict[str, tuple[str, dict[str, Any]]] = {
    "Tree builder, 64 nodes": ("treebuilder", {"nodes": 64}),
    "Tree builder, 64 nodes, `--flatten`": ("treebuilder", {"nodes": 64, "flatten": True}),
    "Link adapter, 128 bits": ("link", {"flit_bits": 128}),
    "Link adapter, 1,024 bits": ("link", {"flit_bits": 1024}),
    "Optical controller, 128 bits": ("ocs", {"flit_bits": 128}),
    "Optical controller, 1,024 bits": ("ocs", {"flit_bits": 1024}),
}


def sizes(found: SynthResult) -> list[str]:
    assert found.paths
    whole = (found.paths[0].delay_ps, found.fmax_mhz, found.gates, found.area, found.memory_area)
    return [f"{each:,.0f}" for each in whole]


def figures(unit: str, settings: dict[str, Any], liberty: list[Path]) -> list[str]:
    found = relayfab.synth(unit, liberty=liberty, **settings)
    if not (found.paths and found.power_mw):
        raise SystemExit(f"the {unit} could not be timed")
    return [*sizes(found), f"{found.power_mw.total:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("liberty", type=Path, nargs="+", help="the cells, perhaps gzipped")
    parser.add_argument("--only", default="", help="the rows whose names hold this text")
    asked = parser.parse_args()
    heading("Unit", "Longest path, ps", "MHz", "Cells", "Logic area", "Macro area", "mW at 1 GHz")
    for name, (unit, settings) in UNITS.items():
        if asked.only.lower() in name.lower():
            row([name, *figures(unit, settings, asked.liberty)])


if __name__ == "__main__":
    main()
