"""`demo`: the main job, with no input."""

from dataclasses import dataclass
from pathlib import Path

from relayfab.api.cosimulation import CosimResult, cosim
from relayfab.api.options import File
from relayfab.api.routing import RouteResult, route
from relayfab.api.runs.result import SimulationResult
from relayfab.api.simulation import simulate
from relayfab_model.cache import cache_folder
from relayfab_model.files import make_folder
from relayfab_model.progress import Progress, silent
from relayfab_model.workload.workload import Workload
from relayfab_sim.simulators import simulator_tool

MODEL_TOPOLOGY = "expander:16"
RTL_TOPOLOGY = "expander:8,degree=4"
SPLIT_TOPOLOGY = "splittable:20,degree=4,smallest=5,groups=10+10"


@dataclass(frozen=True, kw_only=True)
class DemoResult:
    routing: RouteResult
    simulations: tuple[SimulationResult, ...]
    cosim: CosimResult
    split: CosimResult | None = None
    """One group becomes two and then one again, while another keeps working."""


def demo(out: File | None = None, *, progress: Progress = silent) -> DemoResult:
    """Compare the policies in the model; then co-simulate a smaller fabric, and a split.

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
        split=cosim(
            Workload("zipf", experts=20, top_k=2, tokens_per_node=2),
            SPLIT_TOPOLOGY,
            regroup=["10+5+5", "10+10"],
            hidden=8,
            lanes=1,
            reducers=1,
            banks=1,
            depth_limit=3,
            cells=12,
            chunk_bytes=16,
            link_latency="5ns",
            switch_time="40ns",
            out=out,
            progress=progress,
        ),
    )
