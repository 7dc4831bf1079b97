"""Packets, made from the wire format's fields, and the defects for which a relay drops one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random

from relayfab_model.spec import wire
from relayfab_model.spec.parameters import RelayParameters
from relayfab_sim.corners.twin import Flit


def fields_of(header: int) -> dict[str, int]:
    return {name: header >> at.offset & at.largest for name, at in wire.HEADER_FIELDS.items()}


@dataclass
class Packet:
    shape: wire.HeaderShape
    fields: dict[str, int]
    tree: list[int] = field(default_factory=list)
    body: bytes = b""
    header_flits: int | None = None
    """If it has fewer than its fields say."""

    @property
    def whole_header_flits(self) -> int:
        entries = min(self.fields["entries"], self.shape.tree_nodes)
        bits = wire.FIXED_BITS + entries * self.shape.entry_bits
        return wire.flits_for(bits, self.shape.flit_bits)

    def flits(self) -> list[Flit]:
        header = sum(
            self.fields.get(name, 0) << at.offset for name, at in wire.HEADER_FIELDS.items()
        )
        for index, entry in enumerate(self.tree):
            header |= entry << wire.FIXED_BITS + index * self.shape.entry_bits
        size = self.shape.flit_bits // 8
        length = size * (self.header_flits or self.whole_header_flits)
        data = (header & (1 << 8 * length) - 1).to_bytes(length, "little") + self.body
        return [
            Flit(data[at : at + size], at + size == len(data)) for at in range(0, len(data), size)
        ]

    def set_tree(self, tree: list[int]) -> None:
        self.tree, self.fields["entries"] = tree, len(tree)


@dataclass
class Branch:
    """A node of a tree that is being grown."""

    node: int
    depth: int
    children: dict[int, "Branch"] = field(default_factory=dict)


Onward = Callable[[Branch], Mapping[int, int]]
"""The ports on which a branch may have a child, and the node at the end of each."""


def grow(root: Branch, ports: Sequence[int], size: int, onward: Onward, random: Random) -> None:
    """The root gets a child on each of `ports`, and the rest of `size` nodes go anywhere below."""
    root.children = {port: Branch(onward(root)[port], root.depth + 1) for port in ports}
    growing = list(root.children.values())
    size -= 1 + len(growing)
    while size > 0 and growing:
        parent = random.choice(growing)
        if free := [item for item in onward(parent).items() if item[0] not in parent.children]:
            port, node = random.choice(free)
            growing.append(parent.children.setdefault(port, Branch(node, parent.depth + 1)))
            size -= 1
        else:
            growing.remove(parent)


def entries_of(root: Branch, degree: int, wanted: Callable[[Branch], bool]) -> list[int]:
    """In preorder. A leaf's host always wants the token."""
    entries, unvisited = [], [root]
    while unvisited:
        branch = unvisited.pop()
        for_host = wanted(branch) or not branch.children
        entries.append(sum(1 << port for port in branch.children) | for_host << degree)
        unvisited += [branch.children[port] for port in sorted(branch.children, reverse=True)]
    return entries


@dataclass
class Spoiler:
    """Each method gives a sound packet one defect, or returns False if it cannot have that one."""

    packet: Packet
    relay: RelayParameters
    random: Random
    on_link: bool
    cells: int
    cell_flits: int

    def _past(self, name: str, limit: int) -> bool:
        """Just past its limit, or its own value with one bit set that takes it there."""
        fields, largest = self.packet.fields, wire.HEADER_FIELDS[name].largest
        values = [fields[name] | 1 << bit for bit in range(largest.bit_length())]
        if limit >= largest:
            return False
        high = [value for value in values if value > limit]
        fields[name] = self.random.choice(
            high if high and self.random.random() < 0.7 else [limit + 1]
        )
        return True

    def _set_body(self, flits: int) -> bool:
        self.packet.body = self.random.randbytes(flits * self.relay.flit_bits // 8)
        return True

    @property
    def _body_flits(self) -> int:
        return 8 * len(self.packet.body) // self.relay.flit_bits

    def _set_length(self, length: int) -> bool:
        """A body follows suit, unless it would be very long."""
        self.packet.fields["length"] = length
        return not self.packet.body or length > 2 * self.cell_flits + 8 or self._set_body(length)

    def stale(self) -> bool:
        self.packet.fields["epoch"] ^= 1 << self.random.randrange(wire.EPOCH.bits)
        return True

    def cut_header(self) -> bool:
        if (whole := self.packet.whole_header_flits) == 1:
            return False
        self.packet.header_flits = self.random.randrange(1, whole)
        return self._set_body(0)

    def no_body(self) -> bool:
        return self._set_body(0)

    def short_body(self) -> bool:
        flits = self._body_flits
        return flits > 1 and self._set_body(self.random.randrange(1, flits))

    def long_body(self) -> bool:
        """By a power of two, which a count that is too narrow would not see."""
        most = (2 * min(self.cell_flits, 16)).bit_length()
        return self._set_body(self._body_flits + (1 << self.random.randint(0, most)))

    def open_tree(self) -> bool:
        self.packet.set_tree(self.packet.tree[:-1])
        return True

    def closed_tree(self) -> bool:
        """It ends before its last entry."""
        if len(self.packet.tree) == self.relay.tree_nodes:
            return False
        self.packet.set_tree([*self.packet.tree, 1 << self.relay.degree])
        return True

    def large_tree(self) -> bool:
        return self._past("entries", self.relay.tree_nodes)

    def empty_entry(self) -> bool:
        """In place of a leaf, so that the tree keeps its shape."""
        tree, leaf = self.packet.tree, 1 << self.relay.degree
        tree[self.random.choice([at for at, entry in enumerate(tree) if entry == leaf])] = 0
        return True

    def child_too_deep(self) -> bool:
        if len(self.packet.tree) == 1:
            return False
        self.packet.fields["depth"] = self.relay.depth_limit
        return True

    def too_deep(self) -> bool:
        return self._past("depth", self.relay.depth_limit)

    def wrong_depth(self) -> bool:
        self.packet.fields["depth"] = 0
        return self.on_link or self._past("depth", 0)

    def no_length(self) -> bool:
        return self._set_length(0)

    def over_length(self) -> bool:
        return self._past("length", self.cell_flits) and self._set_length(
            self.packet.fields["length"]
        )

    def other_length(self) -> bool:
        """An answer that is whole, but not what was asked for."""
        length = self.packet.fields["length"] ^ 1 << self.random.randrange(
            self.cell_flits.bit_length()
        )
        return self._set_length(length)

    def misstated_length(self) -> bool:
        self.packet.fields["length"] ^= 1 << self.random.randrange(wire.LENGTH.bits)
        return True

    def no_such_cell(self) -> bool:
        return self._past("cell", self.cells - 1)

    def other_cell(self) -> bool:
        self.packet.fields["cell"] += self.random.randrange(1, self.cells)
        self.packet.fields["cell"] %= self.cells
        return True

    def other_format(self) -> bool:
        self.packet.fields["format"] ^= self.random.randint(1, wire.FORMAT.largest)
        return True

    def with_tree(self) -> bool:
        return self._past("entries", 0)
