"""The figures of docs/results/verification.md: python benchmarks/verification.py [UNIT ...]"""

import sys

import relayfab
from relayfab.cli.show.verify import show

RELAY = {"degree": 3, "flit_bits": 32, "chunk_bytes": 32, "cells": 14, "depth_limit": 3}
RELAY |= {"tree_nodes": 6, "max_pairs": 2, "lanes": 2, "banks": 2, "reducers": 2, "sum_cells": 2}
UNITS = {
    "relay": RELAY | {"load_counts": 8, "mutants": 400},
    "reducer": {"flit_bits": 32, "chunk_bytes": 32, "mutants": 200},
}
SEED = 2027
"""The stimulus was improved on the mutants of seed 0, and never on these."""

if __name__ == "__main__":
    for unit in sys.argv[1:] or UNITS:
        show(relayfab.verify(unit, seed=SEED, **UNITS[unit]))
