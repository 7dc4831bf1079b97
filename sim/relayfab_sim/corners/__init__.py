"""Directed and constrained-random stimulus, for what ordinary traffic seldom or never does."""
