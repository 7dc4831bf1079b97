"""The relay for 8 links of 800 Gb/s in a cell library: `python benchmarks/relay_asic.py LIBERTY …`.

At full width it has some 14 million cells. So the whole is mapped with the same control and
narrower flits, and its size and power are extended along the width. Its data path's units are
timed at full width.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from asic import sizes
from numpy.typing import NDArray
from tables import heading, row

from relayfab import Workload
from relayfab.commands.synth import SynthResult, measure
from relayfab.settings.hardware import FlowSettings
from relayfab_hw.relay.dispatch.unicast import Unicast
from relayfab_hw.relay.parts.buffer import Geometry
from relayfab_hw.relay.parts.crossbar import Crossbar
from relayfab_hw.relay.parts.sender import Sender
from relayfab_hw.relay.relay import Relay, multicast_for, reducer_for
from relayfab_hw.unit import Unit
from relayfab_model.routing.policies.choice import policy_of
from relayfab_model.routing.trees import ROOT
from relayfab_model.simulation.settings import SimulationSettings
from relayfab_model.simulation.simulation import Simulation
from relayfab_model.spec.parameters import RelayParameters

GBITS_PER_S, WIDTHS = 800, (64, 128)
RUN = Simulation(
    Workload("uniform", tokens_per_node=256),
    "expander:64,seed=1",
    SimulationSettings(link_rate=f"{GBITS_PER_S}Gb/s", hidden=7168, timing_only=True),
)
FULL = RUN.parameters
Measure = Callable[[Unit], SynthResult]
KINDS: dict[str, Callable[[RelayParameters], Unit]] = {
    # Without reduction, replies cross the relay as packets, so all its cells are for dispatch.
    "Unicast only": lambda p: multicast_for(
        p.but(tree_nodes=p.depth_limit + 1), p.cells, kind=Unicast
    ),
    "With multicast": lambda p: multicast_for(p, p.cells),
    "With multicast and reduction": Relay,
}


def accesses(policy: str) -> tuple[float, float]:
    """Flits written to and read from memory, for each that crosses a link: in dispatch, and in
    a combine that sums. An accumulator's word is two flits wide.
    """
    trees = RUN.router.route(next(iter(RUN.batches)), policy_of(policy))
    linked = trees.arc != ROOT
    operands = trees.delivers + np.bincount(trees.parents()[linked], minlength=len(linked))
    links, summed = linked.sum(), operands[operands > 1]
    dispatch = len(linked) + links + (trees.delivers & linked).sum()
    combine = 2 * operands.sum() + 2 * len(summed) + 4 * (summed - 1).sum()
    return float(dispatch / links), float(combine / links)


def figures(found: SynthResult) -> NDArray[np.float64]:
    assert found.power_mw
    switching = found.power_mw.sequential + found.power_mw.combinational
    return np.array([found.area, found.memory_area, switching, found.power_mw.leakage], float)


def whole(mapped: Measure) -> None:
    heading("Relay", "Flit bits", "Longest path, ps", "MHz", "Cells", "Logic, µm²", "Macros, µm²")
    extended = {}
    for name, kind in KINDS.items():
        points = []
        for bits in WIDTHS:
            narrow = FULL.but(flit_bits=bits, chunk_bytes=FULL.chunk_flits * bits // 8)
            found = mapped(kind(narrow.but(sum_cells=FULL.sum_cells)))
            row([name, bits, *sizes(found)])
            points.append(figures(found))
        slope = (points[1] - points[0]) / (WIDTHS[1] - WIDTHS[0])
        extended[name] = points[0] + slope * (FULL.flit_bits - WIDTHS[0])

    ghz, access_pj = GBITS_PER_S / FULL.flit_bits, FlowSettings().memory_bit_access_fj / 1000
    dispatch, combine = accesses("baton")
    moved = {"Unicast only": [accesses("minhop")[0]], "With multicast": [dispatch]}
    heading("Relay", "Logic, mm²", "Macros, mm²", "Total, mm²", "Accesses a flit", "pJ a bit")
    for name, (logic, macros, switching_mw, leakage_mw) in extended.items():
        steady_pj = (switching_mw * ghz + leakage_mw) / (FULL.degree * GBITS_PER_S)
        counts = moved.get(name, [dispatch, combine])
        areas = (f"{each / 1e6:.2f}" for each in (logic, macros, logic + macros))
        energies = (f"{steady_pj + each * access_pj:.3f}" for each in counts)
        row([name, *areas, " and ".join(f"{each:.1f}" for each in counts), " and ".join(energies)])


def data_path(mapped: Measure) -> None:
    p, buffers = FULL, list(range(FULL.ports))
    geometry = Geometry(
        flit_bits=p.flit_bits,
        buffers=p.ports,
        cells=p.landing_cells,
        cell_flits=p.chunk_flits,
        banks=p.banks,
        memory_latency=p.memory_latency,
    )
    units = {
        "Reducer": reducer_for(p),
        "Sender": Sender(p.header, geometry),
        "Sender, with ECC": Sender(p.header, replace(geometry, ecc=1)),
        "Crossbar: 17 buffers, 2 readers": Crossbar(
            geometry, cells=[p.landing_cells] * p.ports, reach=[buffers] * 2, cut_through=range(8)
        ),
    }
    heading("Unit, 1,024 bits", "Longest path, ps", "MHz", "Cells", "Logic, µm²", "Macros, µm²")
    for name, unit in units.items():
        row([name, *sizes(mapped(unit))])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("liberty", type=Path, nargs="+", help="the cells, perhaps gzipped")
    flow = FlowSettings(liberty=parser.parse_args().liberty)
    for table in (whole, data_path):
        table(lambda unit: measure(unit, "relayfab_unit", flow))
