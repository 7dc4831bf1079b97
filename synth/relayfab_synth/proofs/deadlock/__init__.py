"""Every state of the protocol on a tiny fabric."""
