"""Topologies in the forms that tools and people write. docs/topologies.md shows each."""
