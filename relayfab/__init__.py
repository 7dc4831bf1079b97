"""Route, simulate and generate the networks that carry Mixture-of-Experts models.

Only the names here and in `relayfab.hw` are public. They load on first use, so that the command
line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from relayfab.api.cosimulation import cosim
    from relayfab.api.demonstration import demo
    from relayfab.api.export import verilog
    from relayfab.api.routing import route
    from relayfab.api.simulation import simulate
    from relayfab_model.spec.errors import CheckError, InputError, InputWarning
    from relayfab_model.workload.workload import Workload

__all__ = [
    "CheckError",
    "InputError",
    "InputWarning",
    "Workload",
    "cosim",
    "demo",
    "route",
    "simulate",
    "verilog",
]

_HOMES = {
    "CheckError": "relayfab_model.spec.errors",
    "InputError": "relayfab_model.spec.errors",
    "InputWarning": "relayfab_model.spec.errors",
    "Workload": "relayfab_model.workload.workload",
    "cosim": "relayfab.api.cosimulation",
    "demo": "relayfab.api.demonstration",
    "route": "relayfab.api.routing",
    "simulate": "relayfab.api.simulation",
    "verilog": "relayfab.api.export",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'relayfab' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
