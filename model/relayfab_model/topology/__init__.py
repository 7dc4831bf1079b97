"""Nodes, links and groups: generated families and files."""
