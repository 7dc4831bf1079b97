"""AXI4, AXI4-Lite and AXI4-Stream ports, and registers, for any unit."""
