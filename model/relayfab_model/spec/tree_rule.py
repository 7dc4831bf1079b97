"""The integer arithmetic of tree building, fixed so that hardware can reproduce a tree.

docs/routing.md gives the search that uses it, and its order of ties.
"""

WEIGHT_ONE = 256
"""The mean link weight. A weight is 1 to `MAX_WEIGHT`."""
MAX_WEIGHT = (1 << 16) - 1
MAX_COST = (1 << 20) - 1
"""A link's cost saturates here, so a path's fits 32 bits."""

JITTER = 77
"""0.3, in 256ths."""
BALANCE_ALPHA = 3
SHARE_BITS = 12
DEPTH_SLACK = 5
"""The default depth limit is the diameter plus this."""


def link_hash(source: int, token: int, link: int) -> int:
    """32 bits. The multipliers are odd and below 2³¹, so no product passes 63 bits."""
    mixed = (source * 0x2C1B_3C6D + token * 0x297A_2D39 + link * 0x1B87_3593 + 1) & 0xFFFF_FFFF
    mixed = (mixed ^ mixed >> 16) * 0x21F0_AAAD & 0xFFFF_FFFF
    mixed = (mixed ^ mixed >> 15) * 0x735A_2D97 & 0xFFFF_FFFF
    return mixed ^ mixed >> 15


def jittered(weight: int, hashed: int) -> int:
    """weight × (1 + 0.3 × hash), from the hash's top byte."""
    return weight + (weight * JITTER * (hashed >> 24) >> 16)


def balance_gain(wanted: int, batch: int, degree: int) -> int:
    """α × (wanted ÷ batch)² ÷ degree, in 256ths of a weight's last bit. Once a node and batch."""
    share = (wanted << SHARE_BITS) // batch
    return (BALANCE_ALPHA * WEIGHT_ONE * share * share >> (2 * SHARE_BITS - 8)) // degree


def link_cost(weight: int, own: int, own_into: int, degree: int, gain: int) -> int:
    """Add what this source has sent on a link beyond its even share of the far node's links."""
    excess = max(0, own * degree - own_into)
    return min(MAX_COST, weight + (excess * gain >> 8))
