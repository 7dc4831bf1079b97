"""A whole node: relay, packer, port map, link adapters and registers."""
