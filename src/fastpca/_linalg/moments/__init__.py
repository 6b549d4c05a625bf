"""Means, scatter matrices and Gram matrices of dense blocks."""
