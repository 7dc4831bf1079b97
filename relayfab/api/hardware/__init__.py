"""What is done with a unit of hardware: it is chosen, exported, synthesised or proved."""
