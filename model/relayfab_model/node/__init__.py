"""The twin of a whole node, with equal clocks; and its host's memory and bus."""
