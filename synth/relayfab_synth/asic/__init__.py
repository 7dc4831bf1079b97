"""A unit in a cell library: Yosys and ABC map it, and OpenSTA times it."""
