"""Standard output for people."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    from relayfab.api.cosimulation import CosimResult
    from relayfab.api.export import VerilogResult
    from relayfab.api.routing import RouteResult
    from relayfab.api.simulation import SimulationResult

_MISMATCHES_SHOWN = 8


def show_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], numbers: bool = True
) -> None:
    table = Table(box=None, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if index and numbers else "left")
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False, width=1000).print(table)


def _size(result: "RouteResult | SimulationResult") -> str:
    layers = f"{result.layers} layers" if result.layers > 1 else "1 layer"
    reuse = f" (each row used {result.row_reuse:.3g} times)" if result.row_reuse != 1 else ""
    return f"{result.nodes} nodes, {layers}, {result.tokens:,} tokens{reuse}"


def show_route(result: "RouteResult") -> None:
    print(f"{_size(result)}, {result.experts} experts, {result.deliveries:,} deliveries")
    switch = result.bottleneck["switch"]
    show_table(
        ["policy", "busiest link", "÷ switch", "links a token"],
        [
            [
                name,
                f"{load:,.1f}" if name == "switch" else f"{load:,}",
                f"{load / switch:.2f}" if switch else "-",
                "-" if name == "switch" else f"{result.link_copies[name] / result.tokens:.1f}",
            ]
            for name, load in result.bottleneck.items()
        ],
    )


def show_simulations(results: Sequence["SimulationResult"]) -> None:
    first = results[0]
    print(f"{_size(first)} of {first.hidden:,} values, {first.parameters['cells']} cells a link")
    show_table(
        ["policy", "phase", "cycles", "µs", "bound", "bound ÷ cycles"],
        [
            [
                result.policy,
                phase,
                f"{cycles:,}",
                f"{cycles * result.cycle_ns / 1000:,.1f}",
                f"{result.bound_cycles:,}",
                f"{result.bound_cycles / cycles:.2f}" if cycles else "-",
            ]
            for result in results
            for phase, cycles in (
                ("dispatch", result.dispatch_cycles),
                ("combine", result.combine_cycles),
            )
        ],
    )


def show_speed(result: "SimulationResult") -> None:
    millions = result.flit_hops / max(result.cpu_seconds, 1e-9) / 1e6
    print(
        f"window {result.window}; {result.flit_hops:,} flit-hops in {result.cpu_seconds:.2f} "
        f"CPU seconds, {millions:.1f} million a second"
    )


def show_cosim(result: "CosimResult") -> None:
    if result.verilog:
        show_verilog(result.verilog)
    if result.simulation:
        show_simulations([result.simulation])
    print(
        f"{result.simulator}: {result.cycles:,} cycles of {result.bits_per_cycle:,} output bits, "
        f"{result.mismatches} mismatches"
    )
    for mismatch in result.details[:_MISMATCHES_SHOWN]:
        print(f"  {mismatch}")
    if result.waveform:
        print(f"waveform: {result.waveform}")


def show_verilog(result: "VerilogResult") -> None:
    print(f"wrote {result.files[0]}: top module {result.top}, {result.modules} modules")
