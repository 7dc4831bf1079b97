"""A cell for each level, and the rest shared: the guard against deadlock."""

from typing import Any

from relayfab_model.kernel.jit import step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.ram import RamPlan, lowest_clear


class CellPool(Record):
    """Cell i is reserved for level i, up to `levels`.

    Level i may take a shared cell only while more than `headroom >> i // batches` are free.
    """

    cells: int
    levels: int
    headroom: int
    batches: int
    taken: int
    free_shared: int


def build_cell_pool(
    pool: CellPool, plan: RamPlan, *, cells: int, levels: int, headroom: int = 0, batches: int = 1
) -> None:
    pool.headroom, pool.batches = headroom, batches
    pool.cells = cells
    pool.levels = levels
    pool.taken = plan.table(cells)
    pool.free_shared = cells - levels


@step
def own_is_free(pool: CellPool, tables: Any, level: int) -> bool:
    return not tables[pool.taken + level]


@step
def has_cell(pool: CellPool, tables: Any, level: int) -> bool:
    headroom = pool.headroom >> min(level >> pool.batches - 1, 16)
    return pool.free_shared > headroom or own_is_free(pool, tables, level)


@step
def take_cell(pool: CellPool, tables: Any, level: int) -> int:
    """The level's own cell if it is free, else the lowest shared one."""
    cell = level
    if tables[pool.taken + level]:
        cell = lowest_clear(tables, pool.taken, pool.levels, pool.cells)
        pool.free_shared -= 1
    tables[pool.taken + cell] = 1
    return cell


@step
def give_back(pool: CellPool, tables: Any, cell: int) -> None:
    if cell < pool.cells and tables[pool.taken + cell]:
        tables[pool.taken + cell] = 0
        pool.free_shared += cell >= pool.levels
