"""How far each row of a block lies along some axes, and off them."""

from __future__ import annotations

import numpy as np

from fastpca._core import products
from fastpca._core.blocks import Block, centered, check_values, scores
from fastpca._core.sparse import Centering, SparseRows
from fastpca._core.threads import spread

_CACHED_ELEMENTS = 96 * 1024  # of rows that are centred, projected and rebuilt while in cache
_TRUSTED_SHARE = 1e-2  # of a row's squared length; a smaller residual is not taken from a difference


def _dense_distances(block: Block, centering: Centering, axes: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    rows = centered(block, centering)
    along = products.multiply(rows, axes.T)
    np.negative(along, out=along)
    products.multiply(along, axes, rows, add=True)
    return np.stack([np.einsum("ij,ij,j->i", along, along, precisions), np.einsum("ij,ij->i", rows, rows)])


def distances(
    block: Block, centering: Centering, axes: np.ndarray, precisions: np.ndarray, residuals: bool = True
) -> np.ndarray:
    """Two numbers a row, shape (2, n): sum(precisions * scores**2), and the squared residual off the axes.

    The residual is formed and then squared, so a tiny one keeps its digits. It is 0 unless `residuals`.
    """
    n, d = block.shape
    result = np.empty((2, n))
    step = max(_CACHED_ELEMENTS // d, min(len(axes), 64), 1)
    with np.errstate(invalid="ignore"):
        if not residuals:
            along = scores(block, centering, axes)
            result[0], result[1], chunks = np.einsum("ij,ij,j->i", along, along, precisions), 0, []
        elif isinstance(block, SparseRows):
            along = np.square(block.times(centering, axes))
            lengths, cancelled = block.squared_lengths(centering)
            result[0], result[1] = np.einsum("ij,j->i", along, precisions), lengths - along.sum(axis=1)
            close = np.flatnonzero(result[1] < _TRUSTED_SHARE * (lengths + cancelled))
            chunks = [close[start : start + step] for start in range(0, len(close), step)]
        else:
            chunks = [slice(start, start + step) for start in range(0, n, step)]  # type: ignore[misc]

    def fill(index: int) -> None:
        with np.errstate(invalid="ignore"):
            result[:, chunks[index]] = _dense_distances(block[chunks[index]], centering, axes, precisions)

    spread(fill, len(chunks))
    if not np.isfinite(result).all():
        check_values(block)
    return result
