"""`demo`: the main job, with no input."""

from dataclasses import dataclass
from pathlib import Path

from relayfab.api.cosimulation import CosimResult, cosim
from relayfab.api.options import File
from relayfab.api.routing import RouteResult, route
from relayfab.api.simulation import SimulationResult, simulate
from relayfab_model.cache import cache_folder
from relayfab_model.files import make_folder
from relayfab_model.progress import Progress, silent
from relayfab_model.workload.workload import Workload
from relayfab_sim.simulators import simulator_tool

MODEL_TOPOLOGY = "expander:16"
RTL_TOPOLOGY = "expander:8,degree=4"


@dataclass(frozen=True, kw_only=True)
class DemoResult:
    routing: RouteResult
    simulations: tuple[SimulationResult, ...]
    cosim: CosimResult


def demo(out: File | None = None, *, progress: Progress = silent) -> DemoResult:
    """Compare the policies in the model, then write a smaller fabric and co-simulate it.

    The Verilog goes to the folder `out`, or else to the user's cache.
    """
    simulator_tool("icarus", progress)
    out = cache_folder("demo") if out is None else out
    make_folder(Path(out))
    workload = Workload("zipf", tokens_per_node=128)
    return DemoResult(
        routing=route(workload, MODEL_TOPOLOGY, progress=progress),
        simulations=tuple(
            simulate(
                workload,
                MODEL_TOPOLOGY,
                policy=policy,
                hidden=7168,
                timing_only=True,
                progress=progress,
            )
            for policy in ("minhop", "baton")
        ),
        cosim=cosim(
            Workload("zipf", tokens_per_node=8),
            RTL_TOPOLOGY,
            hidden=64,
            link_latency="40ns",
            stall=0.1,
            out=out,
            progress=progress,
        ),
    )
