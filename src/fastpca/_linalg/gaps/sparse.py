"""Gaps among the stored entries of sparse rows, which stay sparse. The entries that are not stored are cells of 0."""

from __future__ import annotations

import numpy as np

from fastpca._linalg.gaps.native import EMPTY, INFINITE, USABLE, stored_sentinel
from fastpca._linalg.sparse.rows import SparseRows


def stays_sparse(block: object, sentinel: float) -> bool:
    return isinstance(block, SparseRows) and sentinel != 0


def _gaps(block: SparseRows, sentinel: float) -> np.ndarray:
    return np.isnan(block.values) | (block.values == stored_sentinel(sentinel, block.values.dtype))


def _per_row(block: SparseRows, flags: np.ndarray) -> np.ndarray:
    """How many of each row's entries are flagged."""
    return np.diff(np.searchsorted(np.flatnonzero(flags), block.offsets))


def column_moments(block: SparseRows, weights: np.ndarray | None, sentinel: float) -> tuple[np.ndarray, np.ndarray]:
    """The columns' lines of a census, which are not finite if a cell is not; and which rows have weight and cells."""
    n, d = block.shape
    weights = np.ones(n) if weights is None else weights.astype(np.float64)
    gaps, entry_weights = _gaps(block, sentinel), np.repeat(weights, np.diff(block.offsets))
    counted = entry_weights > 0
    seen, gaps = counted & ~gaps, counted & gaps
    cells = np.count_nonzero(weights) - np.bincount(block.indices[gaps], minlength=d)
    columns, values, own = block.indices[seen], block.values[seen].astype(np.float64), entry_weights[seen]
    has_zeros = cells > np.bincount(columns, minlength=d)
    zeros = weights.sum() - np.bincount(block.indices[counted], entry_weights[counted], d)
    zeros = np.where(has_zeros, zeros.clip(min=0), 0)
    weight = zeros + np.bincount(columns, own, d)
    with np.errstate(all="ignore"):
        share, unit = np.where(weight > 0, 1 / weight, 0), np.full(d, 1e-300)
        np.maximum.at(unit, columns, np.abs(values))
        own = own * share[columns]
        mean_hi = np.bincount(columns, own * values, d)
        apart = values - mean_hi[columns]
        mean_lo = np.bincount(columns, own * apart, d) - zeros * share * mean_hi
        mean = mean_hi + mean_lo
        apart, mean_lo = (values - mean[columns]) / unit[columns], (mean_hi - mean) + mean_lo
        variance = np.bincount(columns, own * apart**2, d) + zeros * share * (mean / unit) ** 2
    lines = np.array([cells, weight, mean, mean_lo, np.sqrt(variance) * unit])
    return lines, (weights > 0) & (_per_row(block, gaps) < d)


def fill(block: SparseRows, sentinel: float, means: np.ndarray) -> tuple[SparseRows, np.ndarray]:
    """As `native.fill`, but with 0 in the gaps of columns that have no mean."""
    gaps, values = _gaps(block, sentinel), block.values.astype(np.float32 if block.single else np.float64)
    has_mean = ~np.isnan(means)
    values[gaps] = np.nan_to_num(means[block.indices[gaps]])
    empty = _per_row(block, gaps & has_mean[block.indices]) == np.count_nonzero(has_mean)
    states = np.where(_per_row(block, np.isinf(values)) > 0, INFINITE, np.where(empty, EMPTY, USABLE))
    return SparseRows(block.offsets, block.indices, values, block.shape[1]), states
