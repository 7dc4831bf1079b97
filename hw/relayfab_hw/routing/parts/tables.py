"""Memories and registers that software loads through the table port."""

from amaranth import Module, Value
from amaranth.lib import data, memory

from relayfab_hw.logic import table
from relayfab_model.spec.tree_builder import INDEX_BITS, Setting, Table, address


def index_of(write: data.View) -> Value:
    return write.address[:INDEX_BITS]


def loaded(
    m: Module,
    write: data.View,
    which: Table,
    *,
    depth: int,
    bits: int,
    row: Value | None = None,
    when: Value | int = 1,
    name: str = "",
) -> memory.Memory:
    """A table, or the part of it that is written `when`. A write beyond its end is ignored."""
    row = index_of(write) if row is None else row
    named = write.valid & (write.address[INDEX_BITS:] == which) & when & (row < depth)
    name = f"{name or which.name.lower()}_table"
    return table(m, name, depth=depth, write=named, address=row, value=write.data[:bits])


def load_settings(m: Module, write: data.View, settings: data.View) -> None:
    for setting in Setting:
        with m.If(write.valid & (write.address == address(Table.SETTING, setting))):
            m.d.sync += settings[setting.name.lower()].eq(write.data)
