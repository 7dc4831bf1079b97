"""The batches whose every state is explored."""

from relayfab_synth.proofs.deadlock.protocol import Batch, Tree


def pair(*, tokens_per_node: int) -> Batch:
    """Both hosts want every token, so each node's own COLLECTs compete with the other's."""
    trees = tuple(Tree(node, True, (Tree(1 - node, True),)) for node in range(2))
    return Batch(tokens=trees * tokens_per_node, window=tokens_per_node, cut_through=True)


def _two_hops(source: int, *, wanted_midway: bool = False) -> Tree:
    midway = Tree((source + 1) % 3, wanted_midway, (Tree((source + 2) % 3, True),))
    return Tree(source, False, (midway,))


def ring(*, tokens_per_node: int, window: int) -> Batch:
    """Every token goes two hops the same way round three nodes, so each link waits for the next."""
    trees = tuple(_two_hops(source) for source in range(3))
    return Batch(tokens=trees * tokens_per_node, window=window, cut_through=False)


def triangle() -> Batch:
    """A token that forks to all three hosts, against two that cut through a relay."""
    fork = Tree(0, True, (Tree(1, True), Tree(2, True)))
    tokens = (fork, _two_hops(1, wanted_midway=True), _two_hops(2))
    return Batch(tokens=tokens, window=1, cut_through=True)
