"""What a cell spends inside itself, from its tables.

OpenSTA 2.0 adds up tables that are alternatives, and those of the supply and the ground, which
makes these figures two to five times too large. So it gives only the power of switching the nets.
"""

from dataclasses import dataclass
from statistics import fmean

from relayfab_synth.asic.liberty import Group, Tables


@dataclass(frozen=True)
class Energy:
    clock_fj: float = 0
    """In each cycle, with the charge of its clock pin, which an ideal clock would get for free."""
    transition_fj: float = 0
    """When each of its other pins changes once."""
    leakage_nw: float = 0


def energy_of(cell: Group, tables: Tables, slew_ps: float, load_ff: float) -> Energy:
    """All states of its pins count alike."""
    grounds = {pin.name for pin in cell.each("pg_pin") if "ground" in pin.get("pg_type")}

    def supplied(owner: Group, kind: str) -> list[Group]:
        return [each for each in owner.each(kind) if each.get("related_pg_pin") not in grounds]

    def both_edges_fj(group: Group) -> float:
        edges = group.each("rise_power", "fall_power") or 2 * group.each("power")
        return tables.unit_ff * sum(tables.value(edge, slew_ps, load_ff) for edge in edges)

    clock_fj = transition_fj = 0.0
    for pin in cell.each("pin"):
        cycle_fj = fmean([both_edges_fj(each) for each in supplied(pin, "internal_power")] or [0])
        if pin.name == clock_pin(cell):
            charge_fj = float(pin.get("capacitance", "0")) * tables.unit_ff * tables.volts**2
            clock_fj = cycle_fj + charge_fj
        else:
            transition_fj += cycle_fj / 2
    states = [float(each.get("value", "0")) for each in supplied(cell, "leakage_power")]
    leakage = float(cell.get("cell_leakage_power") or fmean(states or [0]))
    return Energy(clock_fj, transition_fj, leakage * tables.unit_nw)


def clock_pin(cell: Group) -> str | None:
    return next((state.get("clocked_on").strip("!'() ") for state in cell.each("ff")), None)
