"""Formal proofs of the RTL, and a search of the protocol for deadlock."""
