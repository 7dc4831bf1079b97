"""A unit, the neighbours that it may have, and what is claimed of it."""
