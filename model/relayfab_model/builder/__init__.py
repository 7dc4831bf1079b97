"""The tree builder's cycle-level twin, from docs/reference/tree-builder.md."""
