"""The commands. Each is a thin layer over the function of the same name."""

import io
import sys
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import relayfab
from relayfab.cli import tables
from relayfab.cli.console import say, working
from relayfab.cli.flags import (
    LINKS,
    RELAY,
    RELAY_ALONE,
    ROUTING,
    RUN,
    TOPOLOGY_HELP,
    WORKLOAD,
    Json,
    Topology,
    Trace,
    given,
    with_flags,
)
from relayfab.cli.json_output import fields_of, print_json

if TYPE_CHECKING:
    from relayfab.api.cosimulation import CosimResult
    from relayfab.api.simulation import SimulationResult

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Output = Annotated[Path | None, typer.Option(help="Write the sums to this .npy, [tokens, hidden].")]
TimingOnly = Annotated[bool, typer.Option("--timing-only", help="Skip payloads. No cycle changes.")]
_RUN_FLAGS = (RUN, ROUTING, RELAY, LINKS)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"relayfab {version('relayfab')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show it.")] = False,
) -> None:
    """Route, simulate and generate the networks that carry Mixture-of-Experts models."""


@app.command()
def demo(
    out: Annotated[Path | None, typer.Option(help="The Verilog's folder; else the cache.")] = None,
    json: Json = False,
) -> None:
    """Route a built-in workload, write a fabric's Verilog, and co-simulate it."""
    with working() as progress:
        result = relayfab.demo(out, progress=progress)
    if json:
        print_json(
            {
                "mismatches": result.cosim.mismatches,
                "cycles": result.cosim.cycles,
                **fields_of(result),
            }
        )
    else:
        print("Routing Zipf traffic on a degree-8 expander")
        tables.show_route(result.routing)
        print("\nThe same batch in the cycle-level model")
        tables.show_simulations(result.simulations)
        print("\nA degree-4 fabric with 40 ns links: RTL against model, under random stalls")
        tables.show_cosim(result.cosim)
    _exit_on_mismatch(result.cosim, json)


@app.command()
@with_flags(WORKLOAD, ROUTING)
def route(
    trace: Trace,
    topology: Topology,
    policy: Annotated[str | None, typer.Option(help="minhop, static or baton; else all.")] = None,
    trees: Annotated[
        Path | None, typer.Option(help="Write each token's tree, a JSON line each.")
    ] = None,
    save_link_weights: Annotated[Path | None, typer.Option(help="Write the link weights.")] = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """The load on the busiest link under each policy, beside an ideal switch."""
    with working() as progress:
        result = relayfab.route(
            relayfab.Workload(trace, **given(flags, WORKLOAD)),
            topology,
            policy=policy,
            trees=trees,
            save_link_weights=save_link_weights,
            progress=progress,
            **given(flags, ROUTING),
        )
    if json:
        print_json(fields_of(result))
    else:
        tables.show_route(result)


@app.command()
@with_flags(WORKLOAD, *_RUN_FLAGS)
def simulate(
    trace: Trace,
    topology: Topology,
    timing_only: TimingOnly = False,
    output: Output = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Dispatch and combine in the cycle-level model."""
    with working() as progress:
        _check_output(output, timing_only)
        result = relayfab.simulate(
            relayfab.Workload(trace, **given(flags, WORKLOAD)),
            topology,
            timing_only=timing_only,
            progress=progress,
            **given(flags, *_RUN_FLAGS),
        )
        _save_output(output, result)
    if json:
        print_json(fields_of(result))
    else:
        tables.show_simulations([result])
        tables.show_speed(result)


@app.command()
@with_flags(WORKLOAD, *_RUN_FLAGS)
def cosim(
    trace: Trace,
    topology: Topology,
    simulator: Annotated[str, typer.Option(help="icarus or verilator.")] = "icarus",
    node: Annotated[int | None, typer.Option(help="Put only this node's relay in RTL.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="For the Verilog, and a mismatch's waveform.")
    ] = None,
    timing_only: Annotated[bool, typer.Option("--timing-only", hidden=True)] = False,
    output: Output = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """The RTL in lockstep with the model: every port, every cycle, every bit."""
    with working() as progress:
        if timing_only:
            raise relayfab.InputError("cosim compares every bit, so it cannot be --timing-only")
        _check_output(output, timing_only)
        result = relayfab.cosim(
            relayfab.Workload(trace, **given(flags, WORKLOAD)),
            topology,
            simulator=simulator,
            node=node,
            out=out,
            progress=progress,
            **given(flags, *_RUN_FLAGS),
        )
        _save_output(output, result.simulation)
    if json:
        own = fields_of(result)
        simulation = own.pop("simulation")
        print_json(own | (fields_of(simulation) if simulation else {}))
    else:
        tables.show_cosim(result)
    _exit_on_mismatch(result, json)


@app.command()
@with_flags(RELAY, RELAY_ALONE, LINKS)
def verilog(
    unit: Annotated[str, typer.Argument(help="multicast, reducer, relay or fabric.")],
    out: Annotated[Path, typer.Option(help="The folder to write to.")],
    topology: Annotated[str | None, typer.Option(help=f"For a fabric. {TOPOLOGY_HELP}")] = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Write a unit as Verilog-2005."""
    with working() as progress:
        options = given(flags, RELAY, RELAY_ALONE, LINKS)
        result = relayfab.verilog(unit, out, topology=topology, progress=progress, **options)
    if json:
        print_json(fields_of(result))
    else:
        tables.show_verilog(result)


@app.command()
def tools(
    install: Annotated[
        list[str] | None, typer.Option(help="icarus, verilator or yosys, from conda-forge.")
    ] = None,
    json: Json = False,
) -> None:
    """Show which simulators are found, or install them into the cache."""
    with working() as progress:
        found = relayfab.tools(install=install or (), progress=progress)
    if json:
        print_json(found)
    else:
        rows = [
            [name, tool["version"], tool["program"]] if tool else [name, "-", "not found"]
            for name, tool in found.items()
        ]
        tables.show_table(["tool", "version", "program"], rows, numbers=False)


def _check_output(output: Path | None, timing_only: bool) -> None:
    from relayfab_model.files import check_writable

    if output is not None:
        if timing_only:
            raise relayfab.InputError("--timing-only carries no values, so it has no --output")
        check_writable(output)


def _save_output(output: Path | None, result: "SimulationResult | None") -> None:
    from relayfab_model.files import write_array

    if output is not None and result is not None and result.output is not None:
        write_array(output, result.output)


def _exit_on_mismatch(result: "CosimResult", json: bool) -> None:
    if result.mismatches:
        if json:
            say(f"mismatch: {result.details[0]}; waveform in {result.waveform}")
        raise typer.Exit(1)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="relayfab")
