"""The steps from Verilog to area, clock rate and power."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from relayfab_hw.logic import MACRO_WORDS
from relayfab_model.errors import InputError, warn
from relayfab_model.progress import Progress
from relayfab_synth.asic import abc, analysis, mapping
from relayfab_synth.asic.analysis import NETLIST, Analysis, TimedPath
from relayfab_synth.asic.fan_out import buffer_heavy_nets
from relayfab_synth.asic.library import Library
from relayfab_synth.asic.macros import INPUT, OUTPUT, MacroModel, Memory, pin_cells
from relayfab_synth.asic.netlist import cell_counts, verilog_lines
from relayfab_synth.synthesis import Area, Program

FILES = (*mapping.FILES, abc.LOG, *analysis.FILES)
"""What it leaves in its folder that is worth keeping."""


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """What the figures assume."""

    clock_mhz: float
    activity: float
    """Transitions a cycle, on every net but the clock."""
    memory_activity: float
    """Accesses a cycle, on every port of every macro."""
    macro: MacroModel


@dataclass(frozen=True, kw_only=True)
class Power:
    """In mW. The first three are dynamic, and so in proportion to the clock rate."""

    sequential: float
    combinational: float
    memory: float
    leakage: float
    """Of the cells and the macros."""
    total: float


@dataclass(frozen=True, kw_only=True)
class InLibrary:
    """What a cell library adds to `Area`."""

    memory_area: float | None = None
    total_area: float | None = None
    memories: list[Memory] | None = None
    """Those of 32 words or more."""
    power_mw: Power | None = None
    paths: list[TimedPath] | None = None
    """The worst into each group of registers, the worst first."""
    conditions: Conditions | None = None


def implement(
    yosys: Program,
    folder: Path,
    top: str,
    library: Library,
    conditions: Conditions,
    *,
    flatten: bool,
    progress: Progress,
) -> tuple[Area, InLibrary]:
    """Of `SOURCE` in `folder`."""
    progress("synthesising to gates", 0, 0)
    parts, memories = mapping.to_gates(yosys, folder, top)
    memories = [memory for memory in memories if memory.words >= MACRO_WORDS]
    if others := [f"{it.name} ({it.words} × {it.bits})" for it in memories if not it.is_macro]:
        warn(
            "a macro cannot be read asynchronously, so these memories are made of flip-flops: "
            + ", ".join(others)
        )
    progress("mapping to the library's cells", 0, 0)
    kept = [] if flatten else mapping.worth_keeping(parts, top)
    design = mapping.with_flip_flops(yosys, folder, top, library, kept)
    abc.map_gates(abc.beside(yosys), folder, design, library, conditions.macro.read_ps)
    if unmapped := sorted(cell_counts(design).keys() - library.cells.keys() - {INPUT, OUTPUT}):
        raise InputError(f"there is no cell in {library.name} for {', '.join(unmapped)}")
    if library.buffer:
        cells = library.cells | pin_cells(conditions.macro, library.cells[library.buffer].ps_per_ff)
        buffer_heavy_nets(design, cells, library.buffer, library.buffer_ps, library.port_ff)
    with (folder / NETLIST).open("w") as file:
        file.writelines(f"{line}\n" for line in verilog_lines(design))
    area = _area(cell_counts(design), library, memories)
    clocks = [port for port in design[top].ports if port == "clk" or port.endswith("_clk")]
    del design  # OpenSTA needs the room
    progress("timing", 0, 0)
    found = _analysed(folder, top, library, conditions, clocks)
    memory_area = round(area.ram_bits * conditions.macro.bit_area, 3)
    return area, InLibrary(
        memory_area=memory_area,
        total_area=round((area.area or 0) + memory_area, 3),
        memories=memories,
        power_mw=_power(found, library, area, memories, conditions) if found else None,
        paths=found.paths if found else None,
        conditions=conditions,
    )


def _area(counts: dict[str, int], library: Library, memories: Sequence[Memory]) -> Area:
    cells = {kind: count for kind, count in counts.items() if kind in library.cells}
    return Area(
        luts=None,
        flip_flops=sum(count for kind, count in cells.items() if library.cells[kind].clock),
        block_rams=None,
        multipliers=None,
        gates=sum(cells.values()),
        ram_bits=sum(it.words * it.bits * it.instances for it in memories if it.is_macro),
        area=round(sum(library.cells[kind].area * count for kind, count in cells.items()), 3),
        cells=cells,
    )


def _analysed(
    folder: Path, top: str, library: Library, conditions: Conditions, clocks: list[str]
) -> Analysis | None:
    if library.buffer is None:
        warn(f"there are no delay tables in {library.name}, so there is no clock rate or power")
        return None
    if (sta := analysis.find_opensta()) is None:
        warn(f"for the clock rate and the power, {analysis.INSTALL}")
        return None
    found = analysis.analyse(
        sta,
        folder,
        top,
        library,
        conditions.macro,
        clocks=clocks,
        clock_mhz=conditions.clock_mhz,
        activity=conditions.activity,
    )
    if isinstance(found, str):
        warn(f"OpenSTA cannot read {library.name}, so there is no clock rate or power: {found}")
        return None
    return found


def _power(
    nets: Analysis, library: Library, area: Area, memories: Sequence[Memory], given: Conditions
) -> Power:
    cycle_fj = {"sequential": 0.0, "combinational": 0.0, "memory": 0.0}
    leakage_nw = area.ram_bits * given.macro.bit_leakage_nw
    for kind, count in area.cells.items():
        cell = library.cells[kind]
        each_fj = cell.energy.clock_fj + given.activity * cell.energy.transition_fj
        cycle_fj["sequential" if cell.clock else "combinational"] += count * each_fj
        leakage_nw += count * cell.energy.leakage_nw
    for memory in memories:
        if memory.is_macro:
            port_bits = memory.bits * (memory.read_ports + memory.write_ports) * memory.instances
            cycle_fj["memory"] += port_bits * given.macro.bit_access_fj * given.memory_activity
    parts = {name: fj * given.clock_mhz / 1e6 for name, fj in cycle_fj.items()}
    parts["sequential"] += nets.sequential_mw
    parts["combinational"] += nets.combinational_mw
    parts["leakage"] = leakage_nw / 1e6
    parts["total"] = sum(parts.values())
    return Power(**{name: float(f"{mw:.5g}") for name, mw in parts.items()})
