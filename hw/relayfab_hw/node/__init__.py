"""A whole node: relay, tree builder, optical controller, link adapters, DMA and registers."""
