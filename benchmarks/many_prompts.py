"""Loads and times on a long trace: `python benchmarks/many_prompts.py TRACE [TABLE ...]`.

The trace's second half is routed. A balanced placement is made from its first half.
"""

import sys
import time
import warnings
from typing import Any

from tables import heading, row
from traces import recorded

import relayfab

SIZES = (16, 32, 64)
POLICIES = ("minhop", "static", "baton")


def traffic(trace: str, placement: str, tokens: int, layers: int = 6) -> relayfab.Workload:
    """A prefill batch takes consecutive rows for each node, and a decode batch rows drawn apart."""
    ids, experts = recorded(trace)
    ids = ids[len(ids) // 2 * (placement == "contiguous") :, :: max(1, ids.shape[1] // layers)]
    resample = "window" if tokens > 32 else "independent"
    return relayfab.Workload(
        ids, experts=experts, placement=placement, tokens_per_node=tokens, resample=resample
    )


def expander(nodes: int) -> str:
    return f"expander:{nodes},seed=1"


def ratios(result: relayfab.RouteResult) -> list[str]:
    loads = [*(result.bottleneck[name] for name in POLICIES), result.all_seeing or 0]
    return [f"{load / result.bottleneck['switch']:.2f}" for load in loads]


def loads(trace: str) -> None:
    case = ("Placement", "Tokens a node", "Nodes", "Rounds")
    heading(*case, *POLICIES, "Centralised", "Hottest node ÷ mean")
    for placement in ("contiguous", "balanced"):
        for tokens in (256, 32):
            for nodes in SIZES:
                result = relayfab.route(traffic(trace, placement, tokens), expander(nodes))
                hottest = f"{result.hottest_node:.1f}"
                row([placement, tokens, nodes, result.rounds, *ratios(result), hottest])


def rounds(trace: str) -> None:
    counts = (1, 2, 4, 8, 16, 64)
    heading("Placement", *(f"{each} rounds" for each in counts))
    for placement in ("contiguous", "balanced"):
        workload, cells = traffic(trace, placement, 256), []
        for count in counts:
            load = relayfab.route(
                workload, expander(64), policy="baton", rounds=count, bounds=False
            ).bottleneck
            cells.append(f"{load['baton'] / load['switch']:.2f}")
        row([placement, *cells])


def graphs(trace: str) -> None:
    heading("Topology", "Traffic", "Rounds", *POLICIES, "Centralised")
    for topology in ("torus:8x8", "torus:4x4x4", expander(256), "torus:8x8x4"):
        uniform = relayfab.Workload("uniform", tokens_per_node=128)
        for name, workload in (("Uniform", uniform), ("Trace", traffic(trace, "balanced", 128, 2))):
            result = relayfab.route(workload, topology)
            row([f"`{topology}`", name, result.rounds, *ratios(result)])


def times(trace: str) -> None:
    heading(
        "Link rate",
        "Tokens a node",
        "Nodes",
        "Rounds",
        "Dispatch, µs",
        "Combine, µs",
        "One round, µs",
    )
    for rate in ("100Gb/s", "800Gb/s"):
        options: dict[str, Any] = {"hidden": 7168, "timing_only": True, "link_rate": rate}
        for tokens in (256, 32, 8):
            for nodes in SIZES[1:]:
                workload = traffic(trace, "balanced", tokens, 1 if tokens > 32 else 3)
                ours, alone = (
                    relayfab.simulate(workload, expander(nodes), rounds=count, **options)
                    for count in (None, 1)
                )
                cycles = (
                    ours.dispatch_cycles,
                    ours.combine_cycles,
                    alone.dispatch_cycles + alone.combine_cycles,
                )
                micros = (f"{each * ours.cycle_ns / 1000 / ours.layers:.1f}" for each in cycles)
                row([rate, tokens, nodes, ours.rounds, *micros])


def speed(trace: str) -> None:
    """The difference of two batches leaves out what does not grow with the tokens."""
    heading("Policy", "CPU µs a token")
    for policy in POLICIES:
        taken = []
        for tokens in (64, 64, 1024):
            workload, started = traffic(trace, "contiguous", tokens), time.process_time()
            result = relayfab.route(workload, expander(64), policy=policy, bounds=False)
            taken.append((time.process_time() - started, result.tokens))
        (short, few), (long, many) = taken[1:]
        row([f"`{policy}`", f"{(long - short) / (many - few) * 1e6:.1f}"])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for table in (loads, rounds, graphs, times, speed):
        if table.__name__ in (sys.argv[2:] or [table.__name__]):
            table(sys.argv[1])
