"""Ports, fibres and switches, and the graph that light makes of them."""
