"""Router logits and a NetworkX graph in; a page and figures out, in the current folder."""

import networkx as nx
import numpy as np

import relayfab

stream = np.random.default_rng(0)
logits = stream.standard_normal((2048, 64)) + stream.standard_normal(64)  # [tokens, experts]
workload = relayfab.Workload(logits, top_k=6)

graph = nx.hypercube_graph(4)
for u, v in graph.edges:
    graph.edges[u, v]["gbits_per_s"] = 100 if u[0] != v[0] else 200  # two boards of eight

result = relayfab.route(workload, graph, report="hypercube.html", figures="hypercube")
u, v = result.links[result.loads["baton"].argmax()]
print(result.bottleneck)
print(f"most copies go from {result.node_names[u]} to {result.node_names[v]}")
