"""`verilog`: a unit as one Verilog-2005 file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from relayfab import hw
from relayfab.api.options import FabricOptions, File, LinkOptions, check_names
from relayfab_model.files import make_folder, write_text
from relayfab_model.progress import Progress, silent
from relayfab_model.spec.errors import InputError
from relayfab_model.spec.parameters import flag
from relayfab_synth.verilog import to_verilog


@dataclass(frozen=True, kw_only=True)
class VerilogResult:
    top: str
    files: tuple[Path, ...]
    modules: int


def verilog(
    unit: str,
    out: File,
    *,
    topology: File | None = None,
    progress: Progress = silent,
    **options: Unpack[FabricOptions],
) -> VerilogResult:
    """Write `multicast`, `reducer`, `relay` or `fabric` into the folder `out`."""
    check_names(options, FabricOptions)
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if unit not in hw.__all__:
        raise InputError(f"there is no unit {unit!r}; there are {', '.join(hw.__all__)}")
    if unit == "fabric":
        if topology is None:
            raise InputError("a fabric needs --topology")
        component = hw.fabric(topology, **given)
    else:
        for name in [
            *(["topology"] if topology else []),
            *given.keys() & LinkOptions.__annotations__,
        ]:
            raise InputError(f"{flag(name)} is a parameter of the fabric, not of the {unit}")
        component = getattr(hw, unit)(**given)

    make_folder(Path(out))
    return write_modules(to_verilog(component, f"relayfab_{unit}", progress), Path(out))


def write_modules(modules: dict[str, str], folder: Path) -> VerilogResult:
    top = next(iter(modules))
    path = folder / f"{top}.v"
    write_text(path, "\n".join(modules.values()))
    return VerilogResult(top=top, files=(path,), modules=len(modules))
