"""The figures of docs/results/verification.md: python benchmarks/verification.py"""

import relayfab
from relayfab.cli.show.verify import show

RELAY = {"degree": 3, "flit_bits": 32, "chunk_bytes": 32, "cells": 14, "depth_limit": 3}
RELAY |= {"tree_nodes": 6, "max_pairs": 2, "lanes": 2, "banks": 2, "reducers": 2, "sum_cells": 2}
SEED = 2027
"""The stimulus was improved on the mutants of seed 0, and never on these."""

if __name__ == "__main__":
    show(relayfab.verify("relay", mutants=400, seed=SEED, load_counts=8, **RELAY))
