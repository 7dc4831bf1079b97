"""Senders and watchers of packets whose header is one flit.

No relay looks at a header's `token`, but for its batch, or moves a value to another place in its
flit. So a few bits there, the tag, can stand for all: they mark one packet, which the solver picks,
and label each flit of a body.
"""

from dataclasses import dataclass

from amaranth import Cat, Const, Mux, Signal, Value
from amaranth.lib import stream

from relayfab_hw.logic import any_of, index_bits, named, total
from relayfab_hw.relay.parts.header import fixed_fields, get
from relayfab_model.spec import wire
from relayfab_synth.proofs.harness import Harness

FLIT_BITS = 128
LINK, LANE = range(2)
"""The ports of a unit of degree 1."""


def header(**fields: Value | int) -> Value:
    return fixed_fields(Const(0, wire.FIXED_BITS), **fields)


def token_of(mark: Value, batch: Value) -> Value:
    """A `token`, whose top bit names its batch."""
    return mark | batch << wire.BATCH.offset - wire.TOKEN.offset


def tag_of(flit: Value, bits: int) -> Value:
    return get(flit, wire.TOKEN)[:bits]


@dataclass(frozen=True)
class Tree:
    """A node and its children, which are leaves."""

    depth: Value
    targets: Value
    """The link ports, then the one lane."""

    @classmethod
    def any(cls, h: Harness, port: int, *, degree: int, depth_limit: int) -> "Tree":
        """Any that may enter by `port`."""
        depth = h.within(f"depth_{port}", 1, depth_limit) if port < degree else Const(0)
        children = Mux(depth < depth_limit, h.free(f"children_{port}", degree), 0)
        local = h.free(f"local_{port}") | ~children.any()
        return cls(depth, named(h.m, f"targets_{port}", Cat(children, local)))

    def header(self, **fields: Value | int) -> Value:
        children, leaf = self.targets[:-1], 1 << len(self.targets) - 1
        count = total(children)
        leaves = (Mux(count > index, leaf, 0) for index in range(len(children)))
        return Cat(header(depth=self.depth, entries=count + 1, **fields), self.targets, *leaves)


class Packets:
    """Follows a stream. With `most_flits` 0, its packets have no body."""

    def __init__(self, h: Harness, name: str, flits: stream.Interface, most_flits: int) -> None:
        self._h, self._name, self._flits = h, name, flits
        self.moves = named(h.m, f"{name}_moves", flits.valid & flits.ready)
        self.in_body = Const(0)
        if most_flits:
            self.in_body = h.kept(f"{name}_in_body", ~flits.p.last, self.moves)
        self.opens = named(h.m, f"{name}_opens", self.moves & ~self.in_body)
        self.in_body_moves = self.moves & self.in_body
        self.index = Signal(index_bits(most_flits), name=f"{name}_index")
        with h.m.If(self.moves):
            h.m.d.sync += self.index.eq(Mux(self.in_body & ~flits.p.last, self.index + 1, 0))
        self.marked = h.kept(f"{name}_marked", tag_of(flits.p.data, 1), self.opens)
        length = get(flits.p.data, wire.LENGTH)[: most_flits.bit_length()]
        self.length = h.kept(f"{name}_length", length, self.opens)
        self.at_end = self.index + 1 == self.length if most_flits else Const(1)
        self.ends = self.in_body_moves & self.at_end if most_flits else self.moves
        self._has_body = bool(most_flits)

    def send(self, first: Value, *, when: Value | int = 1, tag: Value | int = 0) -> None:
        """Starts a packet at any time that `when` allows, and pauses anywhere in it."""
        flits, wants = self._flits, self._h.free(f"{self._name}_wants")
        self._h.m.d.comb += [
            flits.valid.eq(wants & (self.in_body | when)),
            flits.p.data.eq(Mux(self.in_body, header(token=tag), first)),
            flits.p.last.eq(self.in_body & self.at_end if self._has_body else 1),
        ]

    def take(self) -> None:
        """Stalls for any time."""
        self._h.m.d.comb += self._flits.ready.eq(self._h.free(f"{self._name}_ready"))

    def claim_flits_in_order(self, marked_length: Value) -> None:
        """For bodies that were sent with the tag `Cat(marked, index)`."""
        h, name, flit = self._h, self._name, self._flits.p
        label, framed = Cat(self.marked, self.index), flit.last == (self.in_body & self.at_end)
        h.claim(
            f"order_flits_{name}", tag_of(flit.data, len(label)) == label, when=self.in_body_moves
        )
        h.claim(f"order_framed_{name}", framed, when=self.moves)
        whole = get(flit.data, wire.LENGTH) == marked_length
        h.claim(f"order_length_{name}", whole, when=self.opens & tag_of(flit.data, 1))


class Mark:
    """Falls on one packet at most, as it enters by any of `entrances`."""

    def __init__(self, h: Harness, entrances: list[Packets]) -> None:
        self.used = Signal(name="mark_used")
        port = h.free("marked_port", len(entrances).bit_length())
        self.offered = [~self.used & (port == index) for index in range(len(entrances))]
        self._falls = [
            each.opens & here for each, here in zip(entrances, self.offered, strict=True)
        ]
        self.falls = named(h.m, "mark_falls", any_of(self._falls))
        h.m.d.sync += self.used.eq(self.used | self.falls)

    def of(self, values: list[Value]) -> Value:
        """Given one for each entrance, the marked packet's as it enters; else zero."""
        return any_of(Mux(here, value, 0) for here, value in zip(self._falls, values, strict=True))
