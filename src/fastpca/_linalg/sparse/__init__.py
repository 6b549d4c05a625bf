"""Sums and products of sparse rows."""
