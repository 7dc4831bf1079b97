"""Traces in the forms that tools and people write. docs/traces.md shows each."""
