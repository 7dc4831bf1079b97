"""What `synth` prints."""

from relayfab.cli.tables import show_table
from relayfab.commands.synth import SynthResult
from relayfab_hw.logic import MACRO_WORDS
from relayfab_synth.asic.flow import Conditions


def show(result: SynthResult) -> None:
    figures = {
        "LUTs": result.luts,
        "gates" if result.area is None else "cells": result.gates,
        "area of the logic": result.area,
        "area of the macros": result.memory_area,
        "area in all": result.total_area,
        "flip-flops": result.flip_flops,
        "block RAMs of 18 kbit": result.block_rams,
        "RAM bits": result.ram_bits,
        "multipliers": result.multipliers,
        "MHz on an ECP5-85" if result.area is None else "MHz": result.fmax_mhz,
    }
    if result.power_mw:
        figures |= {f"mW, {name}": float(f"{mw:.3g}") for name, mw in vars(result.power_mw).items()}
    rows = [[name, f"{value:,}"] for name, value in figures.items() if value is not None]
    show_table([result.top, result.target], rows)
    if result.critical_path:
        print(f"The longest path is from {result.critical_path}.")
    if result.conditions:
        _show_conditions(result.conditions, timed=result.power_mw is not None)


def _show_conditions(given: Conditions, timed: bool) -> None:
    macro = given.macro
    print(f"Memories of {MACRO_WORDS} words or more are macros, of area {macro.bit_area:g} a bit.")
    print("Areas are in the library's own unit, which is usually µm².")
    if timed:
        print(
            f"A macro takes {macro.read_ps:g} ps to data and {macro.setup_ps:g} ps of set-up, with "
            f"{macro.pin_ff:g} fF an input. There are no wires, and the clock is ideal.\n"
            f"The power is at {given.clock_mhz:g} MHz, with {given.activity:g} transitions a cycle "
            f"on each net, and {given.memory_activity:g} accesses a cycle on each port of a macro. "
            f"A macro's bit takes {macro.bit_access_fj:g} fJ an access, and leaks "
            f"{macro.bit_leakage_nw:g} nW."
        )
