"""The group's links by place, and what each costs this source now."""

from typing import Any

from relayfab_model.builder.tables import OUTWARD, Tables, read
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.ram import RamPlan
from relayfab_model.spec import prices
from relayfab_model.spec import tree_builder as spec

NONE = -1
_cost = step(prices.cost)


class PricedLinks(Record):
    """Each field is the address of a word for each place."""

    heads: int
    """`NONE` where there is no link."""
    use_shifts: int
    levels: int


def build_links(links: PricedLinks, plan: RamPlan, places: int) -> None:
    links.heads, links.use_shifts, links.levels = (plan.table(places) for _ in range(3))


@step
def sort_links(links: PricedLinks, tables: Tables, words: Any) -> None:
    """From their banks into the order of their ports, which settles ties."""
    degree = tables.degree
    for tail in range(tables.shapes[OUTWARD].rows):
        for port in range(degree):
            words[links.heads + tail * degree + port] = NONE
        for bank in range(degree if tail < tables.nodes else 0):
            head = read(tables, words, OUTWARD, tail, bank, spec.LINK_END)
            port = read(tables, words, OUTWARD, tail, bank, spec.LINK_PORT)
            is_up = read(tables, words, OUTWARD, tail, bank, spec.LINK_UP)
            if is_up and head < tables.nodes and port < degree:
                shift = read(tables, words, OUTWARD, tail, bank, spec.LINK_USE_SHIFT)
                words[links.heads + tail * degree + port] = head
                words[links.use_shifts + tail * degree + port] = shift + (tail == tables.position)


@hot
def cost_of(links: PricedLinks, words: Any, place: int) -> int:
    return _cost(int(words[links.levels + place]))


@hot
def take_link(links: PricedLinks, words: Any, place: int, use_step: int) -> None:
    rise = use_step << prices.USUAL_USE_SHIFT >> words[links.use_shifts + place]
    words[links.levels + place] = min(words[links.levels + place] + rise, prices.MAX_LEVEL)
