"""How well rows fit a model: residuals, Hotelling's T-squared, and the likelihood of probabilistic PCA.

The model's covariance is V.T @ diag(variances) @ V plus the noise variance in every other direction (Tipping and
Bishop, 1999). All sums are taken in float64, in the units in which the model holds its variances.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastpca._core import blocks
from fastpca._core.distances import distances
from fastpca._core.products import multiply
from fastpca._core.spectrum import tolerance
from fastpca._fitted import Fitted
from fastpca._solvers.orthonormal import polish
from fastpca._sources import Source, as_table_or_source
from fastpca._sources.dense import ArraySource

Score = Callable[[Fitted, np.ndarray, blocks.Block], np.ndarray]

_SMALL_REST = 1e-6  # of the total variance
_MEAN_ULPS = 10  # how far rounding may move a row off the support of a singular model, in eps * |mean|


def _centering(fitted: Fitted) -> blocks.Centering:
    return fitted.mean, fitted.remainder, np.ldexp(1 / fitted.column_scale, -fitted.exponent)


def _precisions(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 0)


def _axes(fitted: Fitted) -> np.ndarray:
    """Rounded to float32, they leave a part of each score in the residual, which would swamp a small one."""
    if fitted.components.dtype == np.float64 or not 0 < fitted.rest < _SMALL_REST * fitted.total:
        return fitted.components
    axes = fitted.components.astype(np.float64)
    polish(axes)
    return axes


def residuals(fitted: Fitted, axes: np.ndarray, block: blocks.Block) -> np.ndarray:
    squares = distances(block, _centering(fitted), axes, np.zeros(fitted.n_components))[1]
    return np.ldexp(squares, 2 * fitted.exponent)


def hotelling(fitted: Fitted, axes: np.ndarray, block: blocks.Block) -> np.ndarray:
    precisions = _precisions(fitted.values)
    return distances(block, _centering(fitted), axes, precisions, residuals=False)[0]


def log_likelihood(fitted: Fitted, axes: np.ndarray, block: blocks.Block) -> np.ndarray:
    """A singular model has a density on its support, and gives -inf off it."""
    centering, rank, d = _centering(fitted), fitted.rank, fitted.n_features
    axes, values = axes[:rank], fitted.values[:rank]
    inside, outside = distances(block, centering, axes, 1 / values)
    dimensions = d if fitted.noise > 0 else rank
    log_volume = np.log(values).sum() + dimensions * (2 * fitted.exponent * np.log(2) + np.log(2 * np.pi))
    if fitted.scale is not None and dimensions == d:
        log_volume += 2 * np.log(fitted.scale).sum()
    elif fitted.scale is not None and rank:
        log_volume += 2 * np.log(np.abs(np.diagonal(np.linalg.qr((axes * fitted.scale).T, "r")))).sum()
    if fitted.noise > 0:
        return -0.5 * (log_volume + (d - rank) * np.log(fitted.noise) + inside + outside / fitted.noise)
    eps = float(np.finfo(np.float32 if blocks.gives_float32(block) else fitted.components.dtype).eps)
    rounding = np.square(_MEAN_ULPS * eps * fitted.mean * centering[2]).sum()
    slack = rounding + tolerance(eps) ** 2 * (fitted.total + inside * fitted.total)
    return np.where((outside <= slack) | (rank == d), -0.5 * (log_volume + inside), -np.inf)


def _fill(block: blocks.Block, out: np.ndarray, score: Score, fitted: Fitted, axes: np.ndarray) -> None:
    out[:] = score(fitted, axes, block)


def score_rows(score: Score, fitted: Fitted, X: Any) -> Any:
    """One number for each row of a table, or for a single row."""
    table = as_table_or_source(X, names=fitted.names)
    one_row = isinstance(table, np.ndarray) and table.ndim == 1
    source = table if isinstance(table, Source) else ArraySource(table[None] if one_row else table)
    fitted.projection.check_width(source.shape[1])
    fill = partial(_fill, score=score, fitted=fitted, axes=_axes(fitted))
    result = source.map_rows(fill, (), held=2 + fitted.n_components)
    return result[0] if one_row else result


def covariance(fitted: Fitted) -> np.ndarray:
    """In the data's own units."""
    axes = fitted.components.astype(np.float64)
    matrix = multiply(axes.T * (fitted.values - fitted.noise), axes)
    matrix = 0.5 * (matrix + matrix.T)
    matrix[np.diag_indices_from(matrix)] += fitted.noise
    if fitted.scale is not None:
        matrix *= np.outer(fitted.scale, fitted.scale)
    return fitted.as_result(np.ldexp(matrix, 2 * fitted.exponent))
