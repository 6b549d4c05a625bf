"""How far each row of a block lies along some axes, and off them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastpca._linalg.blocks import Block, check_values
from fastpca._linalg.products.native import cell_distances, row_distances
from fastpca._linalg.sparse.rows import Centering, SparseRows
from fastpca._runtime.errors import warn_overflow

NEVER = 1.0  # the trusted share at which every residual of a dense row is formed
_SPARSE_SHARE = 1e-2
_REDONE_ELEMENTS = 1 << 20  # of the rows that are copied at a time, to be measured again


class Metric(NamedTuple):
    """sum((gains * scores)**2) + (residual_gain * |residual|)**2 of a centred row, on orthonormal axes.

    The squared residual is first taken as the squared length less the squared scores. Where that leaves less than
    `trusted_share` of the squared length, the residual is formed and then squared, so a tiny one keeps its digits.
    """

    centering: Centering
    axes: np.ndarray
    gains: np.ndarray | None = None
    residual_gain: float = 1.0
    trusted_share: float = NEVER


def _sparse_distances(block: SparseRows, metric: Metric) -> tuple[np.ndarray, bool]:
    """As `row_distances`. Forming a residual makes a row dense, so the difference is always tried."""
    with np.errstate(invalid="ignore", over="ignore"):
        along = np.square(block.times(metric.centering, metric.axes))
        result = np.zeros(len(along)) if metric.gains is None else np.einsum("ij,j->i", along, metric.gains**2)
        if metric.residual_gain:
            lengths, cancelled = block.squared_lengths(metric.centering)
            off = lengths - along.sum(axis=1)
            result += off * metric.residual_gain * metric.residual_gain
            share = _SPARSE_SHARE if metric.trusted_share == NEVER else max(metric.trusted_share, _SPARSE_SHARE)
            result[off < share * (lengths + cancelled)] = np.nan
    return result, not np.isfinite(result).all()


def distances(block: Block, metric: Metric) -> np.ndarray:
    """One float64 number for each row."""
    if isinstance(block, SparseRows):
        result, in_doubt = _sparse_distances(block, metric)
    else:
        result, in_doubt = row_distances(block, *metric)
    if not in_doubt:
        return result
    doubted, step = np.flatnonzero(~np.isfinite(result)), max(_REDONE_ELEMENTS // block.shape[1], 1)
    overflowed = False
    for start in range(0, len(doubted), step):
        rows = doubted[start : start + step]
        result[rows], in_doubt = row_distances(
            np.asarray(block[rows]) if isinstance(block, SparseRows) else block[rows], *metric[:4], NEVER
        )
        if in_doubt and not overflowed:
            check_values(block)
            overflowed = True
    if overflowed:
        warn_overflow("the distances")
    return result


def write_contributions(block: Block, out: np.ndarray, metric: Metric) -> None:
    """Each cell's part of its row's distance along the axes and off them, in `out (n, 2, d)`."""
    rows, gains = np.asarray(block) if isinstance(block, SparseRows) else block, metric.gains
    arguments = rows, metric.centering, metric.axes, gains, metric.residual_gain
    if not cell_distances(*arguments, metric.trusted_share != NEVER, out):
        check_values(block)
        if not cell_distances(*arguments, False, out):  # a float32 intermediate may have overflowed
            warn_overflow("the contributions")
