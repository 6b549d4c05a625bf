"""Threads, the choice of kernels, arrays as the kernels see them, and errors."""
