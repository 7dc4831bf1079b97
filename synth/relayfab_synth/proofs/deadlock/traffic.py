"""What a search sends through its fabric."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

HOST = "its host"
Target = int | str
"""A neighbour, or `HOST`."""


@dataclass(frozen=True)
class Tree:
    node: int
    local: bool
    children: tuple["Tree", ...] = ()

    @property
    def targets(self) -> list[Target]:
        return [*[HOST] * self.local, *(child.node for child in self.children)]

    def walk(self, depth: int = 0, parent: int | None = None) -> Iterator["Stop"]:
        yield Stop(self, depth, parent)
        for child in self.children:
            yield from child.walk(depth + 1, self.node)


@dataclass(frozen=True)
class Stop:
    tree: Tree
    depth: int
    parent: int | None


@dataclass(frozen=True, kw_only=True)
class Traffic:
    batches: tuple[tuple[Tree, ...], ...]
    """One has a barrier. Several have none, and take alternate tags."""
    window: int
    """The COLLECTs of a tag that a source keeps in flight."""
    cut_through: bool
    """Without it a packet crosses a link in one step, which leaves far fewer states."""
    waits: tuple[Mapping[int, int], ...] = ({},)
    """The search tries each. With {b: a}, the experts of batch b wait until all of its dispatch
    and all of the combine of batch a are over. Other experts wait only for their own token."""
