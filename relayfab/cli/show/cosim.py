"""What `cosim` prints."""

from typing import Any

from relayfab.cli.console import exit_on_mismatch
from relayfab.cli.json_output import fields_of
from relayfab.cli.show import verilog
from relayfab.cli.show.simulate import show_changes, show_simulations
from relayfab.cli.tables import show_lockstep
from relayfab.commands.cosim import CosimResult


def show(result: CosimResult) -> None:
    if result.verilog:
        verilog.show(result.verilog)
    if result.simulation:
        show_simulations([result.simulation])
        show_changes(result.simulation)
    show_lockstep(result)
    if result.corner_cycles:
        found = "found the mismatch" if result.mismatches else "0 mismatches"
        print(f"corners, after the traffic: {result.corner_cycles:,} more cycles, {found}")


def document(result: CosimResult) -> dict[str, Any]:
    own = fields_of(result)
    simulation = own.pop("simulation")
    return own | (fields_of(simulation) if simulation else {})


def check(result: CosimResult) -> None:
    exit_on_mismatch(result)
