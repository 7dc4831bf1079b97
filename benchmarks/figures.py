"""Prints the cycle tables of docs/figures.md: `python benchmarks/figures.py [TRACE ...]`.

The first trace needs a layer 7.
"""

import sys
import warnings
from pathlib import Path

from tables import heading, row

import relayfab

TOKENS_PER_NODE = 256
HIDDEN = 7168
WINDOWS = (32, 64, 128, 256, 512)


def workload(trace: str, layer: int, tokens_per_node: int = TOKENS_PER_NODE) -> relayfab.Workload:
    chosen = None if trace == "uniform" else layer
    return relayfab.Workload(trace, layer=chosen, tokens_per_node=tokens_per_node)


def cycles(traces: list[str]) -> None:
    heading("Traffic", "Policy", "Bound", "Dispatch", "Combine", "Million flit-hops a CPU second")
    for trace in traces:
        for policy in ("minhop", "baton"):
            result = relayfab.simulate(
                workload(trace, 7), "expander:64", policy=policy, hidden=HIDDEN, timing_only=True
            )
            phases = [
                f"{phase:,} ({result.bound_cycles / phase:.0%})"
                for phase in (result.dispatch_cycles, result.combine_cycles)
            ]
            speed = f"{result.flit_hops / result.cpu_seconds / 1e6:.1f}"
            row([Path(trace).stem, f"`{policy}`", f"{result.bound_cycles:,}", *phases, speed])


def windows(traces: list[str]) -> None:
    heading("Traffic", "Policy", *WINDOWS)
    for trace in traces:
        for policy in ("minhop", "baton"):
            results = [
                relayfab.simulate(
                    workload(trace, 7, 128),
                    "expander:32",
                    policy=policy,
                    hidden=HIDDEN,
                    window=window,
                    timing_only=True,
                )
                for window in WINDOWS
            ]
            shares = [f"{each.bound_cycles / each.combine_cycles:.1%}" for each in results]
            row([Path(trace).stem, f"`{policy}`", *shares])


if __name__ == "__main__":
    warnings.simplefilter("ignore", relayfab.InputWarning)
    traffic = ["uniform", *sys.argv[1:]]
    cycles(traffic[:2])
    windows(traffic[:2])
