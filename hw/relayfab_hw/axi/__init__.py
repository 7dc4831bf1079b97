"""AXI4-Lite registers and AXI4-Stream ports, for any unit."""
