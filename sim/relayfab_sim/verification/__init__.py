"""How good a bundle's testbench is: its coverage, and the mutants that it catches."""
