"""The widths of the builder's numbers, each enough for any tables and any batch that fit."""

from dataclasses import dataclass

from amaranth.lib import data

from relayfab_hw.logic import index_bits
from relayfab_model.spec import tree_builder as spec
from relayfab_model.spec import tree_rule as rule

PRICE_BITS = rule.MAX_COST.bit_length()
GAIN_BITS = (rule.MAX_GAIN * rule.WEIGHT_ONE).bit_length()
TOLL_BITS = (rule.MAX_TOLL * rule.WEIGHT_ONE).bit_length()
APPROACH_GAIN_BITS = rule.approach_gain(0).bit_length()
DIRECT_BITS = spec.STRIDE_BITS + 1
"""An even share times `direct_halves` is at most two of the longest strides."""


@dataclass(frozen=True)
class Sizes:
    most: spec.BuilderParameters

    @property
    def node(self) -> int:
        return index_bits(self.most.nodes)

    @property
    def port(self) -> int:
        return index_bits(self.most.degree)

    @property
    def depth(self) -> int:
        return self.most.depth_limit.bit_length()

    @property
    def cost(self) -> int:
        """Of a path."""
        return PRICE_BITS + self.depth

    @property
    def tokens(self) -> int:
        return self.most.max_tokens.bit_length()

    @property
    def expected(self) -> int:
        return self.tokens + rule.TOKEN_BITS

    @property
    def fair(self) -> int:
        """A share of all that is wanted, and the noise."""
        return (self.most.max_tokens * self.most.max_pairs * rule.TOKEN + rule.NOISE).bit_length()

    @property
    def peak(self) -> int:
        return self.fair + rule.FULL_RATE.bit_length()

    @property
    def used(self) -> int:
        """A batch's copies on the slowest link."""
        return self.tokens + spec.STRIDE_BITS - 1

    @property
    def capacity(self) -> int:
        return (self.most.degree * rule.FULL_RATE).bit_length()

    @property
    def settings(self) -> data.StructLayout:
        """A field for each `Setting`."""
        return data.StructLayout(
            {
                "nodes": self.most.nodes.bit_length(),
                "position": self.node,
                "experts": self.most.experts.bit_length(),
                "depth_limit": self.depth,
                "all_capacity": self.capacity + self.node,
                "least_weight": spec.WEIGHT_VALUE.bits,
                "last_rank": self.port,
            }
        )

    @property
    def branch(self) -> data.StructLayout:
        """A link of a tree. One that is `approaching` is among the last of its path."""
        ends = {"tail": self.node, "port": self.port, "head": self.node}
        return data.StructLayout({"valid": 1, **ends, "approaching": 1})

    @property
    def priced(self) -> data.StructLayout:
        """A link in one token's eyes. `approach` is paid only at a goal, or beside one."""
        link = {"up": 1, "head": self.node, "rank": self.port}
        return data.StructLayout({**link, "price": PRICE_BITS, "approach": PRICE_BITS})

    @property
    def quote(self) -> data.StructLayout:
        place = {"tail": self.node, "port": self.port}
        return data.StructLayout({"valid": 1, **place, "link": self.priced})

    @property
    def terms(self) -> data.StructLayout:
        """For entering one node: the allowances from the source and from others, and the rates."""
        allowances = {"direct": self.tokens + DIRECT_BITS, "relayed": self.used}
        return data.StructLayout({**allowances, "gain": GAIN_BITS, "toll": TOLL_BITS})

    @property
    def label(self) -> data.StructLayout:
        """All but `depth`, read as one number, is in the rule's order of ties."""
        return data.StructLayout(
            {"port": self.port, "tail": self.node, "cost": self.cost, "depth": self.depth}
        )

    def by_node(self, bits: int) -> data.StructLayout:
        return data.StructLayout({"valid": 1, "node": self.node, "value": bits})
