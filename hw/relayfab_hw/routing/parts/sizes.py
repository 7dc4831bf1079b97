"""The widths of the builder's numbers, and the records that pass between its units."""

from dataclasses import dataclass

from amaranth.lib import data

from relayfab_hw.logic import index_bits
from relayfab_model.spec import prices, wire
from relayfab_model.spec import tree_builder as spec

LEVEL_BITS = prices.MAX_LEVEL.bit_length()
COST_BITS = prices.MAX_LABEL.bit_length()
TOTAL_BITS = prices.MAX_TOTAL.bit_length()
SLOPE_BITS = prices.MAX_SLOPE.bit_length()
SHIFT_BITS = prices.gap_shift(prices.MAX_TOTAL).bit_length()
SALT_BITS = 32
ROUND_BITS = spec.BATCH_FIELDS["rounds"].bits
STEEPNESS_BITS = ROUND_BITS + spec.BATCH_FIELDS["price_step"].bits
"""Of the price step × the rounds done."""
SLACK_BITS = spec.BATCH_FIELDS["depth_slack"].bits
USE_STEP_BITS = spec.BATCH_FIELDS["use_step"].bits


@dataclass(frozen=True)
class Sizes:
    most: spec.BuilderParameters

    @property
    def is_staged(self) -> bool:
        return self.most.builder_stages > 1

    @property
    def node(self) -> int:
        return index_bits(self.most.nodes)

    @property
    def nodes(self) -> int:
        """Of a count of nodes."""
        return self.most.nodes.bit_length()

    @property
    def port(self) -> int:
        """Or a bank."""
        return index_bits(self.most.degree)

    @property
    def depth(self) -> int:
        return self.most.depth_limit.bit_length()

    @property
    def tokens(self) -> int:
        return self.most.max_tokens.bit_length()

    @property
    def row(self) -> int:
        """Of the table of holders."""
        return index_bits(self.most.replicas)

    @property
    def entries(self) -> int:
        """The bits of the largest tree."""
        return self.most.header_bits - wire.FIXED_BITS

    @property
    def holder(self) -> data.StructLayout:
        """`slot` is one-hot. It is the `first` of its slot, and the `last` of its token."""
        place = {"slot": self.most.max_pairs, "row": self.row, "node": self.node}
        return data.StructLayout({**place, "first": 1, "last": 1})

    @property
    def link(self) -> data.StructLayout:
        return data.StructLayout({"up": 1, "end": self.node, "port": self.port, "cost": COST_BITS})

    @property
    def label(self) -> data.StructLayout:
        """`via` is the bank of the link that reaches the node."""
        path = {"cost": COST_BITS, "via": self.port, "depth": self.depth}
        return data.StructLayout({"reached": 1, **path})

    @property
    def branch(self) -> data.StructLayout:
        """A link that a tree has taken."""
        return data.StructLayout({"valid": 1, "tail": self.node, "port": self.port})

    @property
    def member(self) -> data.StructLayout:
        """A node that has joined a tree."""
        return data.StructLayout({"valid": 1, "node": self.node, "depth": self.depth, "serves": 1})

    @property
    def grown(self) -> data.StructLayout:
        """For each of the `slots` in use: its first row of holders, and the node that serves it."""
        slots = self.most.max_pairs
        rows, nodes = data.ArrayLayout(self.row, slots), data.ArrayLayout(self.node, slots)
        return data.StructLayout({"stuck": 1, "slots": slots, "rows": rows, "nodes": nodes})

    @property
    def priced(self) -> data.StructLayout:
        """A node's links' levels for a round, by port."""
        levels = data.ArrayLayout(LEVEL_BITS, self.most.degree)
        return data.StructLayout({"valid": 1, "node": self.node, "levels": levels})
