"""A routing policy of your own, beside ours and then in the RTL.

The command line takes it as `--policy examples/own_policy.py:least_used`.
"""

import itertools

import networkx as nx

import relayfab


def least_used(
    graph: nx.Graph, source: int, destinations: tuple[int, ...]
) -> list[tuple[int, int]]:
    """Shortest paths, where a link is as long as the copies that this batch has put on it."""
    copies = graph.graph.setdefault("copies", {})  # each batch gets a fresh graph
    paths = nx.single_source_dijkstra_path(
        graph, source, weight=lambda u, v, _: 100 + copies.get((u, v), 0)
    )
    links = {link for node in destinations for link in itertools.pairwise(paths[node])}
    for link in links:
        copies[link] = copies.get(link, 0) + 1
    return list(links)


if __name__ == "__main__":
    workload = relayfab.Workload("zipf", tokens_per_node=64)
    routed = relayfab.route(workload, "expander:16", policy=["minhop", "baton", least_used])
    print(routed.bottleneck)

    few = relayfab.Workload("zipf", experts=8, top_k=2, tokens_per_node=4)
    checked = relayfab.cosim(few, "ring:4", policy=least_used, hidden=16, link_latency="10ns")
    print(f"{checked.cycles} cycles in RTL, {checked.mismatches} mismatches")
    raise SystemExit(checked.mismatches)
