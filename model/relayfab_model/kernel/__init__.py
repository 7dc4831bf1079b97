"""What compiled kernels are written with."""
