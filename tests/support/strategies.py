import numpy as np
from hypothesis import strategies as st

from relayfab_model.topology.graph import Edge, from_edges


@st.composite
def topologies(draw, most_nodes=9, rates=False):
    """A random tree with further links, parallel ones too, each with its own latency."""
    nodes = draw(st.integers(2, most_nodes))
    pairs = [(draw(st.integers(max(0, node - 3), node - 1)), node) for node in range(1, nodes)]
    others = st.lists(st.integers(0, nodes - 1), min_size=2, max_size=2, unique=True)
    pairs += draw(st.lists(others, max_size=2 * nodes))
    rate = st.sampled_from([100, 100, 40, 400] if rates and draw(st.booleans()) else [100])
    return from_edges(nodes, [Edge(u, v, draw(st.integers(1, 30)), draw(rate)) for u, v in pairs])


@st.composite
def traces(draw, experts):
    """Hot experts, repeated ids and dropped choices."""
    stream = np.random.default_rng(draw(st.integers(0, 2**32)))
    odds = stream.random(experts + 1) ** draw(st.sampled_from([0, 1, 8]))
    shape = draw(st.sampled_from([1, 7, 60, 150])), draw(st.integers(1, 6))
    ids = stream.choice(experts + 1, shape, p=odds / odds.sum()) - 1
    ids[0, 0] = experts - 1  # a layer of zeros would be a dense one
    return ids
