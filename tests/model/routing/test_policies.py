from collections import Counter

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.places import SHARED, needs_shared
from support.strategies import topologies, traces

import relayfab
from relayfab_model.routing.policies import route_minhop, route_multicast, switch_loads
from relayfab_model.spec import tree_rule
from relayfab_model.topology.load import load_topology
from relayfab_model.workload.workload import Batches, Workload


def batch_of(trace, topology, **options):
    return next(iter(Batches(Workload(trace, **options), topology, 0)))


def arcs_by_tree(trees):
    return [arcs[1:].tolist() for arcs in np.split(trees.arc, trees.first[1:-1])]


def plain_tree(topology, source, goals, costs, limit, direct):
    """The search as docs/routing.md words it: no heap, and nothing pruned."""
    arcs, hops = topology.arcs, topology.hops[source]
    depths, chosen = {source: 0}, []
    while goals - depths.keys():
        labels = {node: (0, None, depth) for node, depth in depths.items()}
        settled = set()
        while True:
            if labels.keys() == settled:
                return None
            cost, node = min((labels[node][0], node) for node in labels.keys() - settled)
            settled.add(node)
            if node in goals - depths.keys():
                break
            for arc in range(arcs.first[node], arcs.first[node + 1]):
                far = int(arcs.head[arc])
                allowed = labels[node][2] < limit and (not direct or hops[far] > hops[node])
                if allowed and (far not in labels or cost + costs[arc] < labels[far][0]):
                    labels[far] = (cost + costs[arc], arc, labels[node][2] + 1)
        while node not in depths:
            _, arc, depths[node] = labels[node]
            chosen.append(arc)
            node = int(arcs.tail[arc])
    return sorted(chosen)


def plain_trees(topology, batch, weights, limit, balance):
    heads, degrees = topology.arcs.head.tolist(), np.diff(topology.arcs.first).tolist()
    for source in range(topology.nodes):
        tokens = [set(row) - {-1} for row in batch.destinations[batch.sources == source].tolist()]
        wanted, own, into = Counter(node for row in tokens for node in row), Counter(), Counter()
        for token, goals in enumerate(tokens):
            costs = [
                tree_rule.link_cost(
                    tree_rule.jittered(int(weights[arc]), tree_rule.link_hash(source, token, arc)),
                    own[arc],
                    into[far],
                    degrees[far],
                    balance * tree_rule.balance_gain(wanted[far], len(tokens), degrees[far]),
                )
                for arc, far in enumerate(heads)
            ]
            tree = plain_tree(topology, source, goals, costs, limit, False)
            tree = plain_tree(topology, source, goals, costs, limit, True) if tree is None else tree
            own.update(tree)
            into.update(heads[arc] for arc in tree)
            if goals:
                yield tree


@settings(max_examples=60)
@given(topologies(), traces(12), st.integers(0, 2), st.sampled_from([2, 600]), st.booleans())
def test_trees_follow_the_documented_rule(topology, trace, slack, spread, balance):
    batch, arcs = batch_of(trace, topology, experts=12), topology.arcs
    weights = np.random.default_rng(0).integers(1, spread, len(arcs.tail))  # all 1 gives ties
    limit = topology.diameter + slack
    trees = route_multicast(
        topology, batch.sources, batch.destinations, weights, depth_limit=limit, balance=balance
    )
    found = arcs_by_tree(trees)
    assert list(map(sorted, found)) == list(plain_trees(topology, batch, weights, limit, balance))
    for token, tree in zip(trees.token, found, strict=True):
        graph = nx.MultiDiGraph(zip(arcs.tail[tree], arcs.head[tree], strict=True))
        graph.add_node(batch.sources[token])
        depths = nx.shortest_path_length(graph, batch.sources[token])
        assert nx.is_arborescence(graph)
        assert max(depths.values()) <= limit
        assert set(batch.destinations[token]) - {-1} <= depths.keys()


@settings(max_examples=30)
@given(topologies(), traces(12))
def test_minhop_takes_one_shortest_path_to_each_destination(topology, trace):
    batch, arcs = batch_of(trace, topology, experts=12), topology.arcs
    graph = nx.Graph(zip(arcs.tail, arcs.head, strict=True))
    trees = route_minhop(topology, batch.sources, batch.destinations, lambda *_: None)
    reached = []
    for token, path in zip(trees.token, arcs_by_tree(trees), strict=True):
        nodes = [batch.sources[token], *arcs.head[path]]
        assert nodes[:-1] == arcs.tail[path].tolist()
        assert len(path) == nx.shortest_path_length(graph, nodes[0], nodes[-1])
        reached.append((token, nodes[-1]))
    wanted = [
        (t, node) for t, row in enumerate(batch.destinations) for node in sorted(set(row) - {-1})
    ]
    assert reached == wanted


def test_minhop_shares_traffic_among_equal_paths():
    result = relayfab.route(Workload(np.full((4000, 1), 2), experts=4), "ring:4", policy="minhop")
    from_node_0 = result.loads["minhop"][result.links[:, 0] == 0]
    assert from_node_0.tolist() == pytest.approx([500, 500], abs=60)


def test_the_switch_is_bound_by_its_busiest_node_in_or_out():
    topology = load_topology("full:5")
    incast = batch_of(np.zeros((50, 1), int), topology, experts=5)
    fan_out = batch_of(np.array([[1, 2, 3, 4]] * 10 + [[-1] * 4] * 40), topology, experts=5)
    assert switch_loads(topology, incast).max() == switch_loads(topology, fan_out).max() == 40 / 4


def test_a_source_cannot_see_the_tokens_of_another():
    topology = load_topology("expander:16")
    batch = batch_of("zipf", topology, tokens_per_node=32)
    changed = np.where(batch.sources[:, None] == 7, batch.destinations, 3)
    weights = np.full(128, 256)
    own = [
        arcs_by_tree(
            route_multicast(topology, batch.sources, rows, weights, depth_limit=7, balance=True)
        )[7 * 32 : 8 * 32]
        for rows in (batch.destinations, changed)
    ]
    assert own[0] == own[1]


def test_baton_escapes_the_trap_of_two_hot_neighbours():
    neighbours = [end.node for end in load_topology("expander:32").links[0].ends]
    load = relayfab.route(
        Workload(np.array([neighbours] * 4096), experts=32), "expander:32"
    ).bottleneck
    assert load["static"] > 2 * load["switch"]
    assert load["baton"] < 1.1 * load["switch"] < load["minhop"]


@needs_shared
@pytest.mark.parametrize("name", ["olmoe_prose_64e_top8.jsonl", "qwen3_128e_top6.csv"])
def test_baton_is_near_the_switch_on_real_traces(name):
    workload = Workload(SHARED / "traces" / name, layer=7, tokens_per_node=256)
    load = relayfab.route(workload, SHARED / "topologies" / "expander16.edges").bottleneck
    assert load["switch"] <= load["baton"] < 1.1 * load["switch"] < load["minhop"]
