"""The SVD route. A tall table goes through a QR factorisation a block at a time, so memory stays O(d**2)."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fastpca._accuracy.native import householder_error, scores_noise, zero_noise
from fastpca._accuracy.scores import DROPPED_RESIDUAL_MARGIN
from fastpca._linalg import blocks, orthonormal
from fastpca._linalg.eigen import lapack
from fastpca._linalg.moments.native import Accumulator, Scaling, jacobi_svd, triangular_moments
from fastpca._linalg.products.native import multiply
from fastpca._linalg.sparse.rows import SparseRows
from fastpca._runtime.errors import check_memory
from fastpca._solvers.column_rules import scale_moments
from fastpca._solvers.counting import most_components, truncate
from fastpca._solvers.polish import measure_exactly, remove_leaks
from fastpca._solvers.problem import Solution
from fastpca._sources import Source

if TYPE_CHECKING:
    from fastpca._solvers.native import Settings

_JACOBI_ORDER = 64  # Up to here Jacobi is as quick as LAPACK.
_GRADED = 1e4  # Columns whose variances differ by more than this need Jacobi at any order.
_LAPACK_NOISE = 16  # Its two-sided reflections round this many times more than a product does.


def _weighted_rows(block: blocks.Block, weights: np.ndarray | None, centering: blocks.Centering) -> np.ndarray:
    rows = blocks.centered(block, centering)
    if weights is not None:
        rows *= np.sqrt(weights, dtype=np.float64)[:, None]
    return rows


def _triangle(block: blocks.Block, weights: np.ndarray | None) -> Accumulator:
    return triangular_moments(np.asarray(block) if isinstance(block, SparseRows) else block, weights)


def triangular_rows(source: Source) -> Accumulator:
    d = source.shape[1]
    return source.reduce(_triangle, Accumulator.merge, 2 * d, 0 if source.fill == 1 else d)


def solve_rows(
    matrix: np.ndarray,
    settings: Settings,
    scaling: Scaling,
    most: int,
    rows: int,
    solver: str,
    column_error: float = 0,
    source: Source | None = None,
) -> Solution:
    """From a `matrix` whose matrix.T @ matrix is the covariance of this many `rows`, up to `column_error`."""
    order, d = min(matrix.shape), matrix.shape[1]
    possible = min(rows - scaling.center, d - scaling.constant_count)
    column_error = max(column_error, householder_error(order))
    varying = scaling.variance[scaling.variance > 0]
    values, axes = np.zeros(max(most, order)), np.zeros((max(most, order), d))
    if order <= _JACOBI_ORDER or varying.max(initial=0) > _GRADED * varying.min(initial=np.inf):
        (values[:order], axes[:order]), error = jacobi_svd(matrix, column_error), 0.0
    else:
        singular, axes[:order] = lapack.right_singular(matrix)
        values[:order] = np.square(singular)
        error = _LAPACK_NOISE * scores_noise(order) * values[0]
    orthonormal.complete(axes, order)
    if source is None and scaling.accumulator.triangle is not None and np.count_nonzero(values) < possible:
        column_error *= DROPPED_RESIDUAL_MARGIN
    rank = zero_noise(scaling, values, axes, column_error**2, error, 0, possible)
    if rank:
        remove_leaks(values[:rank], axes, lambda vectors: multiply(multiply(vectors, matrix.T), matrix))
    if source is not None:
        measure_exactly(source, scaling, values, axes)
    return truncate(settings, scaling, values, axes, most, solver, min(possible, order))


def solve(source: Source, settings: Settings, scaling: Scaling) -> Solution:
    n, d = source.counted_rows(), source.shape[1]
    most = most_components(settings, n, d, scaling.accumulator.weight)
    check_memory(48.0 * min(n, d) * d, f'solver="svd" on a table of shape {source.shape}')
    if n >= d:
        scaling = scale_moments(triangular_rows(source), scaling.divisor, scaling.single, settings)
        return solve_rows(scaling.rows(), settings, scaling, most, n, "svd", scaling.accumulator.factor_error, source)
    gather = partial(_weighted_rows, centering=scaling.centering)
    matrix = source.reduce(gather, lambda first, second: np.vstack([first, second]), d, drop_unweighted=True)
    matrix /= np.sqrt(scaling.divisor)
    return solve_rows(matrix, settings, scaling, most, n, "svd", 0, source)
