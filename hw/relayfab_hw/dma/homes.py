"""The table of where each replica is."""

from amaranth import Module, Value
from amaranth.lib import data

from relayfab_hw.logic import read
from relayfab_hw.routing.parts.tables import loaded
from relayfab_model.spec.dma import DmaShape
from relayfab_model.spec.tree_builder import HOME_EXPERT, HOME_NODE, Table

_HOME = data.StructLayout({"node": HOME_NODE.bits, "expert": HOME_EXPERT.bits})


def home_of(
    m: Module, shape: DmaShape, write: data.View, replica: Value, *, when: Value
) -> data.View:
    """In the next cycle, from a copy of the table that is the caller's own."""
    homes = loaded(m, write, Table.HOME, depth=shape.builder.replicas, bits=_HOME.size)
    return _HOME(read(m, homes, replica, when=when))
