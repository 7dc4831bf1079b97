"""The integers of link weights, and of `static`'s search on them.

docs/reference/routing-rules.md gives the search that uses it, and its order of ties.
"""

WEIGHT_ONE = 256
"""The mean link weight. A weight is 1 to `MAX_WEIGHT`."""
MAX_WEIGHT = (1 << 16) - 1

JITTER = 77
"""0.3, in 256ths."""
LONE_BRANCH = 102
"""0.4 of a weight, for entering a node that is next to only one missing destination."""

FULL_RATE = 256
"""The capacity of the fastest link."""

HASH_SOURCE, HASH_TOKEN, HASH_LINK = 0x2C1B_3C6D, 0x297A_2D39, 0x1B87_3593
HASH_FIRST, HASH_SECOND = 0x21F0_AAAD, 0x735A_2D97


def link_hash(source: int, token: int, link: int) -> int:
    """32 bits. The multipliers are odd and below 2³¹, so no product passes 63 bits."""
    mixed = (source * HASH_SOURCE + token * HASH_TOKEN + link * HASH_LINK + 1) & 0xFFFF_FFFF
    mixed = (mixed ^ mixed >> 16) * HASH_FIRST & 0xFFFF_FFFF
    mixed = (mixed ^ mixed >> 15) * HASH_SECOND & 0xFFFF_FFFF
    return mixed ^ mixed >> 15


def jittered(weight: int, hashed: int) -> int:
    """weight × (1 + 0.3 × hash), from the hash's top byte."""
    return weight + (weight * JITTER * (hashed >> 24) >> 16)
