"""The tree builder, and the packer that turns its trees into packets."""
