"""Down the tree: one stored chunk, many copies."""
