"""`verilog`: a unit as one Verilog-2005 file."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from relayfab import hw
from relayfab.api.options import (
    TABLE_OPTIONS,
    Fabric,
    FabricOptions,
    File,
    OcsOptions,
    RelayOptions,
    VerilogOptions,
    check_names,
)
from relayfab_hw.optical.ocs import Ocs
from relayfab_hw.routing.tree_builder import TreeBuilder
from relayfab_hw.unit import Unit
from relayfab_model.files import make_folder, write_text
from relayfab_model.progress import Progress, silent
from relayfab_model.spec.errors import InputError
from relayfab_model.spec.optical import ocs_parameters
from relayfab_model.spec.parameters import flag
from relayfab_model.spec.tree_builder import BUILDER_LIMITS
from relayfab_synth.verilog import to_verilog

_TABLES = "relayfab_ocs_tables.json"


@dataclass(frozen=True, kw_only=True)
class VerilogResult:
    top: str
    files: tuple[Path, ...]
    modules: int


def verilog(
    unit: str,
    out: File,
    *,
    topology: Fabric | None = None,
    progress: Progress = silent,
    **options: Unpack[VerilogOptions],
) -> VerilogResult:
    """Write `multicast`, `reducer`, `relay`, `fabric`, `ocs` or `treebuilder` into `out`.

    With a topology, the last two are made to fit it, and come with each node's tables.
    """
    check_names(options, VerilogOptions)
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if unit not in hw.__all__:
        raise InputError(f"there is no unit {unit!r}; there are {', '.join(hw.__all__)}")
    for name in sorted(
        (given.keys() | (set() if topology is None else {"topology"})) - _accepted(unit)
    ):
        raise InputError(f"{flag(name)} is not a parameter of the {unit}")
    if unit == "ocs" and topology is not None:
        return _ocs_with_tables(topology, given, Path(out), progress)
    if unit == "treebuilder":
        return _builder_with_tables(topology, given, Path(out), progress)
    if unit == "fabric":
        if topology is None:
            raise InputError("a fabric needs --topology")
        given["topology"] = topology
    return _write(getattr(hw, unit)(**given), unit, Path(out), progress)


def _accepted(unit: str) -> set[str]:
    if unit == "ocs":
        return {"topology", "degree", "flit_bits", *OcsOptions.__annotations__}
    if unit == "treebuilder":
        return {"topology", *BUILDER_LIMITS, *TABLE_OPTIONS}
    if unit == "fabric":
        return {"topology", *FabricOptions.__annotations__}
    return set(RelayOptions.__annotations__)


def _write(component: Unit, unit: str, folder: Path, progress: Progress) -> VerilogResult:
    make_folder(folder)
    return write_modules(to_verilog(component, f"relayfab_{unit}", progress), folder)


def _ocs_with_tables(
    topology: Fabric, given: dict[str, Any], folder: Path, progress: Progress
) -> VerilogResult:
    # Imported here because it brings in Numba, which the other units do without.
    from relayfab.api.fitting import network_for
    from relayfab_model.optical.tables import write_tables

    network = network_for(topology, {}, timed=False)
    needed = {"degree": network.healthy.ports, "levels": max(1, network.plant.levels)}
    parameters = ocs_parameters(**needed | given)
    for name, least in needed.items():
        if getattr(parameters, name) < least:
            raise InputError(f"this topology needs {flag(name)} {least} or more, not {given[name]}")
    result, tables = _write(Ocs(parameters), "ocs", folder, progress), folder / _TABLES
    write_tables(tables, network.plant, parameters)
    return replace(result, files=(*result.files, tables))


def _builder_with_tables(
    topology: Fabric | None, given: dict[str, Any], folder: Path, progress: Progress
) -> VerilogResult:
    if topology is None:
        for name in sorted(given.keys() & TABLE_OPTIONS):
            raise InputError(f"{flag(name)} is for the builder's tables, which need --topology")
        return _write(hw.treebuilder(**given), "treebuilder", folder, progress)
    from relayfab.api.builder_fitting import builder_for
    from relayfab_model.routing.builder_tables import FILE, write_tables

    parameters, tables = builder_for(topology, given, progress)
    result = _write(TreeBuilder(parameters), "treebuilder", folder, progress)
    write_tables(folder / FILE, tables, parameters)
    return replace(result, files=(*result.files, folder / FILE))


def write_modules(modules: dict[str, str], folder: Path) -> VerilogResult:
    top = next(iter(modules))
    path = folder / f"{top}.v"
    write_text(path, "\n".join(modules.values()))
    return VerilogResult(top=top, files=(path,), modules=len(modules))
