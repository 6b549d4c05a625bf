"""Making rows orthonormal, in place and a block of columns at a time, because they may be very long."""

from __future__ import annotations

import numpy as np

from fastpca._linalg.eigen import lapack
from fastpca._linalg.moments.native import dense_gram
from fastpca._linalg.products.native import multiply

_BLOCK_ELEMENTS = 1 << 20


def mix_rows(mix: np.ndarray, rows: np.ndarray) -> None:
    """rows[:len(mix)] = mix @ rows."""
    step = max(_BLOCK_ELEMENTS // len(rows), 256)
    for start in range(0, rows.shape[1], step):
        rows[: len(mix), start : start + step] = multiply(mix, rows[:, start : start + step])


def polish(rows: np.ndarray) -> None:
    """For nearly orthonormal rows. Each is corrected only by the earlier ones, which are the more accurate."""
    mix_rows(lapack.inverse_cholesky(dense_gram(rows, None)), rows)


def complete(rows: np.ndarray, rank: int) -> None:
    """Replace the rows from `rank` on with unit vectors orthogonal to all the others.

    They need only as many nonzero entries as there are rows.
    """
    count = len(rows)
    if rank < count:
        rows[rank:] = 0
        rows[rank:, :count] = lapack.null_rows(rows[:rank, :count].astype(np.float64))
