"""The two halves of an AXI4 master, which know nothing of what they carry."""
