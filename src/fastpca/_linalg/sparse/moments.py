"""The moments of sparse rows: from raw sums, except for columns so full that these would cancel."""

from __future__ import annotations

import numpy as np

from fastpca._linalg.moments.native import Accumulator, dense_moments
from fastpca._linalg.products.native import centered_copy
from fastpca._linalg.sparse.native import are_moderate
from fastpca._linalg.sparse.rows import DENSE_BLOCK, DENSE_FILL, SparseRows
from fastpca._runtime.errors import check_weights, raise_out_of_range

_SAFE = 2.0**300  # magnitudes within this factor of 1 are safe to square and sum
# How many times its scatter a column's raw squares may be. That of a column which is half zeros is at most 2.
_CANCELLATION = 2
_SINGLE_CANCELLATION = 100  # variances that are rounded to float32 have digits to spare


def sparse_moments(rows: SparseRows, weights: np.ndarray | None, diagonal: bool) -> Accumulator:
    n, d = rows.shape
    total: float = n
    if weights is not None:
        check_weights(weights)
        weights = np.ascontiguousarray(weights, np.float64)
        with np.errstate(over="ignore"):
            total = weights.sum()
    if total == np.inf:
        raise_out_of_range()
    if total == 0:
        return Accumulator.empty(d, diagonal)
    scaled, scale, sums = rows, None, rows.column_sums(weights)
    root = (total / n) ** 0.5
    if not are_moderate(sums, 1 / _SAFE / root, _SAFE / root):
        rows.check_finite("X", weights)
        peaks = sums[:, 3] * root
        exponents = np.where((peaks < 1 / _SAFE) | (peaks > _SAFE), np.frexp(peaks)[1], 0)
        scale = np.ldexp(1.0, -exponents.clip(-1020, 1020))
        scaled = rows.scaled(scale[rows.indices])
        sums = scaled.column_sums(weights)
        if not are_moderate(sums, 0, np.inf):
            raise_out_of_range()
    if not diagonal and rows.count > DENSE_FILL * n * d:
        return _moments_by_dense_blocks(rows, weights)
    cancellation = _SINGLE_CANCELLATION if diagonal and rows.single else _CANCELLATION
    accumulator, full = scaled.raw_moments(sums, weights, total, diagonal, cancellation)
    if scale is not None:
        accumulator.scale[:] = scale
        accumulator.mean_hi[:] /= scale
    if full:
        _redo_full_columns(rows, accumulator, np.array(full), scaled, weights, sums[:, 1] / total)
    return accumulator


def _moments_by_dense_blocks(rows: SparseRows, weights: np.ndarray | None) -> Accumulator:
    n, d = rows.shape
    step = max(DENSE_BLOCK // d, d)
    accumulator = Accumulator.empty(d)
    for start in range(0, n, step):
        part = slice(start, start + step)
        accumulator.merge(dense_moments(np.asarray(rows[part]), None if weights is None else weights[part]))
    return accumulator


def _redo_full_columns(
    rows: SparseRows,
    accumulator: Accumulator,
    full: np.ndarray,
    scaled: SparseRows,
    weights: np.ndarray | None,
    means: np.ndarray,
) -> None:
    block = rows.dense(full)
    diagonal = accumulator.scatter.ndim == 1
    dense = dense_moments(block, weights, diagonal)
    accumulator.mean_hi[full], accumulator.mean_lo[full], accumulator.scale[full] = (
        dense.mean_hi,
        dense.mean_lo,
        dense.scale,
    )
    if diagonal:
        accumulator.scatter[full] = dense.scatter
        return
    centered = centered_copy(block, (dense.mean_hi, dense.mean_lo, dense.scale))
    if weights is not None:
        centered[weights == 0] = 0
        centered *= weights[:, None]
        if not weights.all():
            counted = np.repeat(weights > 0, np.diff(rows.offsets))
            scaled = SparseRows(rows.offsets, rows.indices, np.where(counted, scaled.values, 0), rows.shape[1])
    cross = scaled.combine((means, None, None), centered)
    cross[:, full] = np.triu(dense.scatter) + np.triu(dense.scatter, 1).T
    accumulator.scatter[full] = cross
    accumulator.scatter[:, full] = cross.T
