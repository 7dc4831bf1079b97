"""Every unit of `verilog`, at a size that simulates in a second or so."""

_FLITS = {"flit_bits": 32, "chunk_bytes": 16, "lanes": 1, "banks": 2}
SMALL = _FLITS | {"depth_limit": 3, "max_pairs": 4}
RELAY = SMALL | {"degree": 2, "tree_nodes": 4, "cells": 9, "reducers": 1}
UNITS = {
    "reducer": {"flit_bits": 32},
    "multicast": SMALL | {"degree": 3, "cells": 5, "tree_nodes": 2},
    "relay": RELAY | {"ecc": 1, "load_counts": 6},
    "fabric": SMALL | {"topology": "mesh:3", "link_latency": "5ns"},
    "ocs": {"degree": 1, "flit_bits": 32, "levels": 1},
    "treebuilder": {"nodes": 6, "degree": 2, "experts": 8, "max_pairs": 3},
    "link": {"flit_bits": 32, "frame_flits": 4, "replay_flits": 64},
    "node": RELAY | {"nodes": 4, "experts": 4, "frame_flits": 4, "replay_flits": 32},
    "hyna": {"workers": 2, "slots": 32, "window": 2, "chunk_bytes": 16, "cores": 1, "queue": 32},
    "fred": {"ports": 3, "flit_bits": 32},
}
