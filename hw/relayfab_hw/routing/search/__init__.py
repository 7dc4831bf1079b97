"""Growing one tree at those costs, and listing it."""
