"""What each controller is loaded with: for each size of group, whom each port should hear."""

import json
from collections.abc import Iterator
from pathlib import Path

from relayfab_model.io.files import write_text
from relayfab_model.optical.plant.layout import Layout
from relayfab_model.optical.plant.light import as_driven, follow
from relayfab_model.optical.plant.partition import evenly
from relayfab_model.optical.plant.parts import Plant
from relayfab_model.spec import tree_builder
from relayfab_model.spec.optical import ENTRY_WORDS, NO_SWITCH, OcsParameters, TableEntry
from relayfab_model.spec.wiring import End

FORMAT = "relayfab-ocs-tables"
FORMAT_VERSION = 1

Table = list[tuple[int, TableEntry]]
"""Addresses and their entries."""


def controller_tables(plant: Plant, parameters: OcsParameters) -> list[Table]:
    """One for each position. A group's links do not depend on how the rest is split."""
    tables: list[Table] = [[] for _ in range(plant.positions)]
    for level, size in enumerate(plant.group_sizes):
        layout = Layout(plant, evenly(plant, size))
        for end in layout.far:
            steps = list(_steps(layout, end))
            for step, (far, switch) in enumerate(steps):
                entry = TableEntry(layout.logical[end], *far, switch, int(step + 1 < len(steps)))
                tables[end.node].append((parameters.address(level, end.port, step), entry))
    return tables


def _steps(layout: Layout, end: End) -> Iterator[tuple[End, int]]:
    plant = layout.plant
    splits = [each for each in layout.paths[end].switches if plant.switches[each].kind == "2x2"]
    yield layout.far[end], splits[0] if splits else NO_SWITCH
    driven = as_driven(plant, layout.drives())
    for switch in splits:

        def with_one_stuck(each: int, stuck: int = switch) -> int:
            return int(bool(driven(each)) != (each == stuck))

        if stranger := follow(plant, end, with_one_stuck).far:
            yield stranger, switch


def node_words(table: Table) -> Iterator[tuple[int, int]]:
    """The same table, as writes to a whole node's."""
    for index, entry in table:
        bits = sum(value << ENTRY_WORDS[name].offset for name, value in entry._asdict().items())
        for half, word in enumerate(divmod(bits, 1 << 32)[::-1]):
            yield tree_builder.address(tree_builder.Table.OPTICAL, 2 * index + half), word


def write_tables(path: Path, plant: Plant, parameters: OcsParameters) -> None:
    head = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "group_sizes": plant.group_sizes,
        "switches": [switch.name for switch in plant.switches if switch.kind == "2x2"],
        "columns": ["address", *TableEntry._fields],
    }
    rows = ",\n".join(
        json.dumps([[address, *entry] for address, entry in table])
        for table in controller_tables(plant, parameters)
    )
    write_text(path, f'{json.dumps(head)[:-1]}, "positions": [\n{rows}\n]}}\n')
