"""The corners of a whole node: what its host, its memory and its lines can do to it."""
