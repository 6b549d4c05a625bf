"""Drivers: they cut work into tasks and run the kernels on it."""
