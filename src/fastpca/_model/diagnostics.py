"""How well rows fit a model: residuals, Hotelling's T-squared, and the likelihood of probabilistic PCA.

The model's covariance is V.T @ diag(variances) @ V plus the noise variance in every other direction (Tipping and
Bishop, 1999). Sums are taken in the units in which the model holds its variances, and in float32 only where the
variances are alike enough for that to keep the promised tolerance.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np

from fastpca._accuracy.native import tolerance
from fastpca._linalg import blocks
from fastpca._linalg.distances import NEVER, Metric, distances
from fastpca._linalg.orthonormal import polish
from fastpca._linalg.products.native import multiply
from fastpca._model.fitted import Fitted
from fastpca._model.mapping import rows_as_source
from fastpca._model.output import like_rows
from fastpca._runtime.errors import BadValueError
from fastpca._runtime.native import is_plain, is_single
from fastpca._sources import Source
from fastpca._sources.clipped import ClippedSource

Scorer = Callable[[blocks.Block], np.ndarray]

_SINGLE_SPREAD = 1e4  # the total over the least variance; float32 scores are off by eps times its square root
_SINGLE_SHARE = 1 / 32  # of a row's squared length: the least residual that is taken from a float32 difference
_DOUBLE_SHARE = 1e-3
_ROWS_AT_ONCE = 1 << 20  # of an array; more go in blocks, which bounds the temporary results
_MEAN_ULPS = 10  # how far rounding may move a row off the support of a singular model, in eps * |mean|


def metric_of(fitted: Fitted, along: bool, residual_gain: float) -> Metric:
    """With `along`, axes of zero variance are left out, and the others' scores count in standard deviations."""
    count = fitted.rank if along else fitted.n_components
    axes, values = fitted.components[:count], fitted.values[:count]
    if along and fitted.precise_components is not None:
        axes = fitted.precise_components[:count]
    # Few rows leave less than this share off the axes. With few other directions, the share varies widely.
    others = max(fitted.n_features - count, 1)
    low_share = fitted.rest / (fitted.total or 1) / (1.5 + 30 / others**2) if residual_gain else 1
    if axes.dtype == np.float32 and count:
        if low_share < _SINGLE_SHARE or (along and fitted.total > _SINGLE_SPREAD * values[-1]):
            # Rounded to float32, they leave a part of each score in the others and in the residual.
            axes = axes.astype(np.float64)
            polish(axes)
    share = _SINGLE_SHARE if axes.dtype == np.float32 else _DOUBLE_SHARE
    centering = fitted.mean, fitted.mean_lo, np.ldexp(1 / fitted.column_scale, -fitted.exponent)
    gains = values**-0.5 if along else None
    return Metric(centering, axes, gains, residual_gain, share if low_share >= share else NEVER)


def precise_metric(fitted: Fitted) -> Metric:
    """Of the residual alone, in float64 and in the units of the model's variances."""
    metric = metric_of(fitted, False, 1.0)
    axes = metric.axes.astype(np.float64)
    if metric.axes.dtype == np.float32 and len(axes):
        polish(axes)
    return metric._replace(axes=axes, trusted_share=NEVER)


def rounding_residual(metric: Metric, total: float, eps: float, inside: Any) -> Any:
    """The most that rounding leaves in the squared residual of a row on the axes whose T-squared is `inside`."""
    mean, _, scale = cast(tuple[np.ndarray, ...], metric.centering)
    return np.square(_MEAN_ULPS * eps * mean * scale).sum() + tolerance(eps) ** 2 * (total + inside * total)


def residuals(fitted: Fitted) -> Scorer:
    return partial(distances, metric=metric_of(fitted, False, float(np.ldexp(1.0, fitted.exponent))))


def hotelling(fitted: Fitted) -> Scorer:
    return partial(distances, metric=metric_of(fitted, True, 0))


def _log_density(metric: Metric, peak: float, block: blocks.Block) -> np.ndarray:
    result = distances(block, metric)
    result *= -0.5
    result += peak
    return result


def _log_density_on_support(
    along: Metric, total: float, dtype: np.dtype, peak: float, block: blocks.Block
) -> np.ndarray:
    off = along._replace(gains=None, residual_gain=1.0, trusted_share=NEVER)
    inside, outside = distances(block, along), distances(block, off)
    eps = float(np.finfo(np.float32 if blocks.gives_float32(block) else dtype).eps)
    return np.where(outside <= rounding_residual(along, total, eps, inside), peak - 0.5 * inside, -np.inf)


def log_likelihood(fitted: Fitted) -> Scorer:
    """A singular model has a density on its support, and gives -inf off it."""
    rank, d, noise = fitted.rank, fitted.n_seen_features, fitted.noise
    metric = metric_of(fitted, True, noise**-0.5 if noise > 0 else 0)
    dimensions = d if noise > 0 else rank
    log_volume = np.log(fitted.values[:rank]).sum() + dimensions * (2 * fitted.exponent * np.log(2) + np.log(2 * np.pi))
    if fitted.scale is not None and dimensions == d:
        log_volume += 2 * np.log(fitted.scale).sum()
    elif fitted.scale is not None and rank:
        log_volume += 2 * np.log(np.abs(np.diagonal(np.linalg.qr((metric.axes * fitted.scale).T, "r")))).sum()
    if noise > 0:
        log_volume += (d - rank) * np.log(noise)
    if dimensions == d:
        return partial(_log_density, metric, -0.5 * float(log_volume))
    return partial(_log_density_on_support, metric, fitted.total, fitted.components.dtype, -0.5 * float(log_volume))


def _fill(scorer: Scorer, block: blocks.Block, out: np.ndarray) -> None:
    out[:] = scorer(block)


def score_like(prepare: Callable[[Fitted], Scorer], fitted: Fitted, X: Any, invalid: str = "raise") -> Any:
    """`score_rows`, in the kind that the model's `output_type` asks for."""
    scores = score_rows(prepare, fitted, X, invalid)
    return like_rows(X, scores) if fitted.settings.output_type == "input" else scores


def open_rows(fitted: Fitted, X: Any, invalid: str = "raise", refused: bool = False) -> Source:
    """A table, an array `(..., d)` or a single row, as the model sees its rows. `refused` is as for `guarded_rows`."""
    if invalid == "raise" and fitted.settings.missing == "raise":
        table = rows_as_source(X, fitted.names)
    else:
        from fastpca._model.completion import guarded_rows

        table = guarded_rows(fitted, X, invalid, refused)
    fitted.projection.check_width(table.shape[1])
    return table if fitted.clipper is None else ClippedSource(table, fitted.clipper)


def score_rows(prepare: Callable[[Fitted], Scorer], fitted: Fitted, X: Any, invalid: str = "raise") -> Any:
    """One number for each row of a table or of an array `(..., d)`, or for a single row."""
    fitted = fitted.principal or fitted
    scorer = fitted.scorers.get(prepare) or fitted.scorers.setdefault(prepare, prepare(fitted))
    if is_plain(X) and X.ndim == 1:
        return score_rows(prepare, fitted, X[None], invalid)[0]
    direct = is_plain(X) and X.ndim == 2 and len(X) <= _ROWS_AT_ONCE and fitted.bounds is None
    if direct := direct and invalid == "raise" and fitted.reads_plainly:
        fitted.projection.check_width(X.shape[1])
        try:
            return scorer(X).astype(np.float32) if is_single(X) else scorer(X)
        except BadValueError:
            if fitted.settings.missing == "raise":
                raise
    source = open_rows(fitted, X, invalid, direct)
    scores = source.map_rows(partial(_fill, scorer), (), None, 1 if source.fill == 1 else 2 + fitted.n_components)
    return scores if scores.ndim else scores[()]


def covariance(fitted: Fitted) -> np.ndarray:
    """In the data's own units."""
    axes = fitted.components.astype(np.float64)
    matrix = multiply(axes.T * (fitted.values - fitted.noise), axes)
    matrix = 0.5 * (matrix + matrix.T)
    matrix[np.diag_indices_from(matrix)] += fitted.noise
    if fitted.scale is not None:
        matrix *= np.outer(fitted.scale, fitted.scale)
    if fitted.empty_columns is not None:
        matrix[fitted.empty_columns] = matrix[:, fitted.empty_columns] = np.nan
    return fitted.as_result(np.ldexp(matrix, 2 * fitted.exponent))
