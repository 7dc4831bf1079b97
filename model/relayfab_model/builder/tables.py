"""A builder's tables, as its units read them. A link's *place* is its tail × degree + its port."""

from typing import Annotated, Any

from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.ram import RamPlan
from relayfab_model.spec import tree_builder as spec
from relayfab_model.spec.prices import PORT_BITS
from relayfab_model.spec.tree_builder import BuilderParameters, Setting, Table
from relayfab_model.spec.wire import Field

_TABLES = max(Table) + 1
_SETTING = int(Table.SETTING)
_NODES, _POSITION, _EXPERTS = int(Setting.NODES), int(Setting.POSITION), int(Setting.EXPERTS)
_SALT = int(Setting.SALT)
_SIGN = 1 << spec.DATA_BITS - 1
OUTWARD, INWARD, TERMS = int(Table.OUTWARD), int(Table.INWARD), int(Table.TERMS)
GUESS, DEPTH_CAP = int(Table.GUESS), int(Table.DEPTH_CAP)
EXPERT, HOLDER = int(Table.EXPERT), int(Table.HOLDER)


class Shape(Record):
    first: int
    rows: int
    columns: int
    column_bits: int


class Tables(Record):
    degree: int
    slots: int
    shapes: Annotated[list[Shape], _TABLES]

    nodes: int
    position: int
    experts: int
    salt: int


def build_tables(tables: Tables, plan: RamPlan, most: BuilderParameters) -> None:
    tables.degree, tables.slots = most.degree, most.max_pairs
    by_link = (most.nodes, most.degree, PORT_BITS)
    for which, (rows, columns, column_bits) in {
        **dict.fromkeys((OUTWARD, INWARD, TERMS), by_link),
        GUESS: (most.nodes, -(-most.nodes // spec.GUESSES_A_WORD), spec.GUESS_WORD_BITS),
        DEPTH_CAP: (most.nodes, 1, 0),
        EXPERT: (most.experts, 1, 0),
        HOLDER: (most.replicas, 1, 0),
    }.items():
        shape = tables.shapes[which]
        shape.first, shape.rows = plan.table(rows * columns), rows
        shape.columns, shape.column_bits = columns, column_bits


@hot
def unsigned(words: Any, at: int) -> int:
    return int(words[at]) & 2 * _SIGN - 1


@hot
def signed(value: int) -> int:
    """32 bits, as the memory keeps them."""
    return (value ^ _SIGN) - _SIGN


@step
def write_table(tables: Tables, words: Any, address: int, data: int) -> None:
    """A write beyond a table's end, or beyond the last table, is ignored."""
    which, index = address >> spec.INDEX_BITS, address & (1 << spec.INDEX_BITS) - 1
    if which == _SETTING:
        if index == _NODES:
            tables.nodes = min(data, tables.shapes[DEPTH_CAP].rows)
        elif index == _POSITION:
            tables.position = min(data, tables.shapes[DEPTH_CAP].rows - 1)
        elif index == _EXPERTS:
            tables.experts = data
        elif index == _SALT:
            tables.salt = data
    elif which < _TABLES:
        shape = tables.shapes[which]
        row, column = index >> shape.column_bits, index & (1 << shape.column_bits) - 1
        if row < shape.rows and column < shape.columns:
            words[shape.first + row * shape.columns + column] = signed(data)


@step
def read(tables: Tables, words: Any, which: int, row: int, column: int, field: Field) -> int:
    """Nothing checks the tables, so a row may be beyond the end. It reads as 0."""
    shape = tables.shapes[which]
    if row >= shape.rows:
        return 0
    word = unsigned(words, shape.first + row * shape.columns + column)
    return word >> field.offset & (1 << field.bits) - 1
