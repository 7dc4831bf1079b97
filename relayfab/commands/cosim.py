"""`cosim`: the RTL in lockstep with the model."""

from dataclasses import replace
from pathlib import Path

from relayfab.calls import taking
from relayfab.commands.simulate import save_outputs
from relayfab.report.pictures import Pictures
from relayfab.settings.simulation import CosimSettings
from relayfab_model.simulation.nodes import NodeSimulation, simulation_of
from relayfab_sim.corners.scenes import Corners
from relayfab_sim.cosimulation import CosimResult, cosimulate
from relayfab_sim.edited import read_edited

__all__ = ["CosimResult", "cosim"]


@taking(CosimSettings)
def cosim(settings: CosimSettings) -> CosimResult:
    """`simulate`, with the whole fabric also in RTL, or with `node` only that one.

    The folder `out` gets the Verilog that was simulated, and the waveform of a mismatch. Without
    it, the waveform goes to the user's cache. Mismatches are returned, not raised.
    """
    unit = settings.given.get("unit")
    edited = None if settings.rtl is None else read_edited(Path(settings.rtl), settings.node, unit)
    out, progress = None if settings.out is None else Path(settings.out), settings.progress
    corners = Corners(settings.random_cycles, settings.seed) if settings.corners else None
    fitted = edited.fitted(settings) if edited else settings
    with Pictures("cosim", settings) as pictures:
        run = (settings.workload, settings.topology, fitted, progress)
        simulation = (
            NodeSimulation(*run, edited.node) if edited and edited.node else simulation_of(*run)
        )
        pictures.watch(simulation)
        check, result = cosimulate(
            simulation.fabric, simulation.run, settings, progress, out, edited, corners
        )
        if result:
            save_outputs(result, settings)
            pictures.remarks.append(("rtl", "RTL against the model", check.verdict))
            pictures.of_runs([(simulation, result)])
    return replace(check, simulation=result)
