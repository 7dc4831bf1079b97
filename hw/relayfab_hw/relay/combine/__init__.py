"""Back up the tree: COLLECTs down, partial sums up."""
