"""What `simulate` and `cosim` share: a run of the cycle-level model, from input to result."""
