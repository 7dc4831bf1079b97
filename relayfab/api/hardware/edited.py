"""A user's own copy of the Verilog, for `cosim --rtl`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from relayfab.api.options import relay_options
from relayfab_model.spec.errors import InputError
from relayfab_model.spec.parameters import LIMITS, flag
from relayfab_synth.bundle import read_facts, read_sources

_WHOLE = ("relayfab_fabric", "relayfab_optical_fabric")
_OF_ONE_NODE = ("relayfab_relay", "relayfab_multicast", "relayfab_optical_node")


@dataclass(frozen=True)
class Edited:
    top: str
    modules: dict[str, str]
    parameters: dict[str, int]
    """What its manifest says that it was made with."""

    @property
    def whole(self) -> bool:
        return self.top in _WHOLE

    def fitted(self, options: Mapping[str, Any]) -> Any:
        """The options, with the model made as the Verilog was."""
        for name, value in relay_options(options).items():
            if self.parameters.get(name, value) != value:
                raise InputError(
                    f"{self.top} was written with {flag(name)} {self.parameters[name]}, not {value}"
                )
        return {**options, **self.parameters}


def read_edited(folder: Path, node: int | None) -> Edited:
    """Of several units in the folder, a fabric is taken unless a node is named."""
    tops = (*_WHOLE, *_OF_ONE_NODE) if node is None else _OF_ONE_NODE
    top = next((top for top in tops if (folder / f"{top}.v").is_file()), None)
    if top is None:
        raise InputError(
            f"--rtl {folder} has none of {', '.join(f'{top}.v' for top in tops)}; "
            "the other units are checked by the testbench in their bundle"
        )
    stated = read_facts(folder, top).get("parameters") or {}
    if not isinstance(stated, dict):
        raise InputError(f"{folder / top}.json is not the manifest that `verilog` writes")
    parameters = {name: value for name, value in stated.items() if name in LIMITS}
    return Edited(top, read_sources(folder, top), parameters)
