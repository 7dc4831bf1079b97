"""Link weights of your own: keep traffic off one link of a torus, and see what that costs."""

import networkx as nx

import relayfab

graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(4, 4, periodic=True))
workload = relayfab.Workload("uniform", experts=64, top_k=4, tokens_per_node=64)

for penalty in (1, 2, 10):
    weights = dict.fromkeys(graph.edges, 1) | {(0, 1): penalty}
    result = relayfab.route(workload, graph, policy="static", link_weights=weights, bounds=False)
    spared = result.loads["static"][(result.links == (0, 1)).all(axis=1)].item()
    print(f"weight {penalty}: {spared} copies on it, {result.bottleneck['static']} on the busiest")
