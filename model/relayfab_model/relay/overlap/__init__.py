"""Two batches in flight at once, with no barrier."""
