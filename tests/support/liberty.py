"""A small cell library with round numbers, in which a path can be added up by hand."""

import shutil

import pytest

needs_opensta = pytest.mark.skipif(not shutil.which("sta"), reason="OpenSTA is not installed")

_EDGES = ("rise", "fall")
_POINTS = (1, 10, 100, 200)
_LEVELS = {"input": 50, "output": 50, "slew_lower": 10, "slew_upper": 90}


def library(*, in_ns=False, ps_per_ff=0, only=None):
    """Each input is 1 fF, and the supply is 1 V. `only` names the cells to keep.

    | Cell | Area | Delay, ps              | Inside, fJ an edge  | Leakage, nW |
    | PASS | 3    | 10                     | 1                   | 1           |
    | FLIP | 2    | 10                     | 1                   | 1           |
    | NAND | 4    | 20                     | 1                   | 1           |
    | HOLD | 20   | 100, with 30 of set-up | 3, and 2 for clocks | 5           |
    """
    scale = 1000 if in_ns else 1

    def tables(names, value, slope=0.0, template="by_load"):
        row = ", ".join(str((value + load * slope) / scale) for load in _POINTS)
        rows = ", \\\n".join(f'"{row}"' for _ in _POINTS)
        names = (name.format(edge) for name in names for edge in _EDGES)
        return "\n".join(f"{name} ({template}) {{ values ({rows}); }}" for name in names)

    def arc(source, delay, kind):
        delays = tables(["cell_{}"], delay, ps_per_ff) + tables(["{}_transition"], 5)
        return f'timing () {{ related_pin : "{source}"; {kind};\n{delays} }}'

    def spends(fj, source=""):
        # The same energy in two states, and again through the ground, is still spent only once.
        return "\n".join(
            f'internal_power () {{ {source} when : "{state}"; related_pg_pin : {rail};\n'
            + tables(["{}_power"], fj, template="energy")
            + "}"
            for state in ("A", "!A")
            for rail in ("VDD", "VSS")
        )

    def pin(name, body=""):
        return f"pin ({name}) {{ direction : input; capacitance : {1 / scale}; {body} }}\n"

    def output(function, body):
        return f'pin (Y) {{ direction : output; function : "{function}";\n{body} }}\n'

    def gate(function, inputs, delay):
        sense = f"timing_sense : {'negative' if '!' in function else 'positive'}_unate"
        arcs = "".join(arc(each, delay, sense) for each in inputs)
        return "".join(map(pin, inputs)) + output(function, arcs + spends(1, 'related_pin : "A";'))

    setup = tables(["{}_constraint"], 30, template="by_slews")
    flip_flop = (
        'ff (S, SN) { clocked_on : "C"; next_state : "A"; }\n'
        + pin("C", "clock : true; " + spends(2))
        + pin("A", f'timing () {{ related_pin : "C"; timing_type : setup_rising;\n{setup} }}')
        + output("S", arc("C", 100, "timing_type : rising_edge") + spends(3, 'related_pin : "C";'))
    )
    cells = {
        "PASS": (3, 1, gate("A", "A", 10)),
        "FLIP": (2, 1, gate("!A", "A", 10)),
        "NAND": (4, 1, gate("!(A&B)", "AB", 20)),
        "HOLD": (20, 5, flip_flop),
    }
    rails = (
        "pg_pin (VDD) { pg_type : primary_power; voltage_name : VDD; }\n"
        "pg_pin (VSS) { pg_type : primary_ground; voltage_name : VSS; }\n"
    )
    points = ", ".join(str(point / scale) for point in _POINTS)
    axes = f'index_1 ("{points}"); index_2 ("{points}");'
    load = "total_output_net_capacitance"
    return "\n".join(
        [
            "/* Made up. */ library (round) { delay_model : table_lookup;",
            f'time_unit : "1{"ns" if in_ns else "ps"}"; leakage_power_unit : "1nW";',
            f'capacitive_load_unit (1, {"pf" if in_ns else "ff"}); voltage_unit : "1V";',
            "nom_voltage : 1; voltage_map (VDD, 1); voltage_map (VSS, 0);",
            "operating_conditions (usual) { voltage : 1; } default_operating_conditions : usual;",
            *(f"{n}_threshold_pct_{edge} : {at};" for n, at in _LEVELS.items() for edge in _EDGES),
            "lu_table_template (by_load) { variable_1 : input_net_transition;",
            f"variable_2 : {load}; {axes} }}",
            "lu_table_template (by_slews) { variable_1 : related_pin_transition;",
            f"variable_2 : constrained_pin_transition; {axes} }}",
            "power_lut_template (energy) { variable_1 : input_transition_time;",
            f"variable_2 : {load}; {axes} }}",
            *(
                f"cell ({name}) {{ area : {area}; cell_leakage_power : {leaks};\n{rails}{body} }}"
                for name, (area, leaks, body) in cells.items()
                if only is None or name in only
            ),
            "}\n",
        ]
    )
