"""Serial kernels on pointers, built once for each instruction set."""
