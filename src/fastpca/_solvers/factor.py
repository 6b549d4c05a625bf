"""From a scatter or covariance matrix back to a few rows that have it, for an SVD or a triangular factor."""

from __future__ import annotations

import numpy as np

from fastpca._accuracy.native import matrix_noise, unit_diagonal
from fastpca._linalg.eigen.native import rough_eigenpairs
from fastpca._linalg.moments.native import Accumulator


def factor_of(matrix: np.ndarray, entry_error: float) -> tuple[np.ndarray, float]:
    """Rows, as few as its rank, whose rows.T @ rows is `matrix`; and the relative error of each column.

    The rank is that of the matrix scaled to unit diagonal, so units do not matter.
    """
    scaled, varying, lengths = unit_diagonal(matrix)
    if not len(varying):
        return np.zeros((1, len(matrix))), 0.0
    values, axes, _ = rough_eigenpairs(scaled)
    noise = matrix_noise(values, entry_error)
    rank = max(int(np.count_nonzero(values > noise)), 1)
    rows = np.zeros((rank, len(matrix)))
    rows[:, varying] = axes[:rank] * np.sqrt(values[:rank])[:, None] * lengths
    return rows, noise / np.sqrt(values[rank - 1]) if rank < len(values) else 0.0


def triangular_form(accumulator: Accumulator) -> Accumulator:
    if accumulator.triangle is not None:
        return accumulator
    if not accumulator.weight:
        return Accumulator.empty(accumulator.d, triangular=True)
    return accumulator.with_factor(*factor_of(accumulator.whole().scatter, accumulator.product_error))
