"""The batches whose every state is explored."""

from relayfab_synth.proofs.deadlock.traffic import Traffic, Tree

_EITHER_WAITS: tuple[dict[int, int], ...] = ({}, {1: 0}, {0: 1})


def _to_both(source: int) -> Tree:
    return Tree(source, True, (Tree(1 - source, True),))


def _one_hop(source: int, to: int) -> Tree:
    return Tree(source, False, (Tree(to, True),))


def pair(*, tokens_per_node: int) -> Traffic:
    """Both hosts want every token, so each node's own COLLECTs compete with the other's."""
    trees = (_to_both(0), _to_both(1))
    return Traffic(batches=(trees * tokens_per_node,), window=tokens_per_node, cut_through=True)


def _two_hops(source: int, *, wanted_midway: bool = False) -> Tree:
    midway = Tree((source + 1) % 3, wanted_midway, (Tree((source + 2) % 3, True),))
    return Tree(source, False, (midway,))


def ring(*, tokens_per_node: int, window: int) -> Traffic:
    """Every token goes two hops the same way round three nodes, so each link waits for the next."""
    trees = tuple(_two_hops(source) for source in range(3))
    return Traffic(batches=(trees * tokens_per_node,), window=window, cut_through=False)


def triangle() -> Traffic:
    """A token that forks to all three hosts, against two that cut through a relay."""
    fork = Tree(0, True, (Tree(1, True), Tree(2, True)))
    tokens = (fork, _two_hops(1, wanted_midway=True), _two_hops(2))
    return Traffic(batches=(tokens,), window=1, cut_through=True)


def two_batches() -> Traffic:
    """The second batch has enough COLLECTs to take every cell that the first one could use."""
    first, second = (_to_both(0),), (_to_both(0),) * 3
    return Traffic(batches=(first, second), window=3, cut_through=False, waits=_EITHER_WAITS)


def two_batches_crossing() -> Traffic:
    """The second batch's COLLECTs meet from both ends of a link."""
    first, second = (_to_both(0),), (_to_both(0), _to_both(1))
    return Traffic(batches=(first, second), window=1, cut_through=False, waits=_EITHER_WAITS)


def full_lane() -> Traffic:
    """One source has more COLLECTs than its lane has job slots."""
    first, second = (_one_hop(0, 1),) * 2, (_one_hop(0, 1),) * 4
    return Traffic(batches=(first, second), window=4, cut_through=False, waits=_EITHER_WAITS)


def two_batches_relayed() -> Traffic:
    """A token of each batch cuts through the same relay, and one of them is summed there."""
    batches = (_two_hops(0, wanted_midway=True),), (_two_hops(0),)
    return Traffic(batches=batches, window=1, cut_through=True, waits=_EITHER_WAITS)


def reused_tag() -> Traffic:
    """Two sources send to a third node, whose experts wait for the combine of the batch before."""
    both = (_one_hop(0, 2), _one_hop(1, 2))
    return Traffic(batches=(both,) * 3, window=1, cut_through=False, waits=({}, {1: 0, 2: 1}))
