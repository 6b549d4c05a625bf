"""Process monitoring: the limits above which T2 and Q are alarms, and each column's part in them."""

from __future__ import annotations

from functools import partial
from math import exp, log1p, sqrt
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastpca._linalg import blocks
from fastpca._linalg.distances import Metric, distances, write_contributions
from fastpca._linalg.moments.native import dense_gram
from fastpca._linalg.products.native import multiply
from fastpca._model import diagnostics
from fastpca._model.fitted import Fitted
from fastpca._model.output import column_axis, layout_of, like_rows
from fastpca._runtime.checks import check_choice, check_matrices_fit
from fastpca._runtime.errors import check_memory
from fastpca._sources import Source, names_of

_METHODS = ("jackson-mudholkar", "box")


class ControlLimits(NamedTuple):
    """The `hotelling_t2` and the `reconstruction_error` that a row in control exceeds, each with chance alpha."""

    t2: float
    q: float


class Contributions(NamedTuple):
    """Each column's part of each row's `hotelling_t2` and `reconstruction_error`. No part is negative."""

    t2: np.ndarray
    q: np.ndarray


def _t2_limit(fitted: Fitted, rows: int, alpha: float) -> float:
    """For a new row, which is independent of the mean and covariance that it is measured by."""
    from scipy.special import betaincinv

    k, centred = fitted.rank, fitted.settings.center is True
    if not k:
        return 0.0
    # Weights that are probabilities, and a bare covariance matrix, do not tell how many rows there were.
    weight = fitted.weight or 0
    counted = weight - centred >= k
    n = weight if counted else rows
    if n - centred < k:
        raise ValueError(f"control limits for {k} components need at least {k + centred} rows, not {rows}")
    divisor = fitted.divisor if counted else n - min(fitted.settings.ddof, centred)
    return float(divisor * (1 + centred / n) * (1 / betaincinv((n - centred - k + 1) / 2, k / 2, alpha) - 1))


def _residuals(block: blocks.Block, metric: Metric) -> np.ndarray:
    rows = blocks.centered(block, metric.centering)
    multiply(-multiply(rows, metric.axes.T), metric.axes, rows, add=True)
    if not np.isfinite(rows).all():
        blocks.check_values(block)
    return rows


def _residual_products(block: blocks.Block, _: None, metric: Metric) -> np.ndarray:
    return dense_gram(_residuals(block, metric).T, None)


def _listed_residuals(block: blocks.Block, _: None, metric: Metric) -> list[np.ndarray]:
    return [_residuals(block, metric)]


def _listed_distances(block: blocks.Block, _: None, metric: Metric) -> list[np.ndarray]:
    return [distances(block, metric)]


def _add(total: Any, part: Any) -> Any:
    total += part
    return total


def _residual_scatter(source: Source, metric: Metric) -> np.ndarray:
    """A symmetric matrix with the nonzero eigenvalues of E' E, for the residuals E."""
    n, d = source.shape
    what = 'residual covariance (method="box" needs none)'
    if n >= d:
        check_matrices_fit(d, 4, what)
        upper = source.reduce(partial(_residual_products, metric=metric), _add, d, d)
    else:
        check_memory(16.0 * n * d + 32.0 * n * n, f"the {what}")
        upper = dense_gram(np.vstack(source.reduce(partial(_listed_residuals, metric=metric), _add, 1, d)), None)
    return np.triu(upper) + np.triu(upper, 1).T


def _jackson_mudholkar(scatter: np.ndarray, alpha: float) -> float:
    """The upper quantile of a sum of chi-squared variables, each times an eigenvalue of `scatter`, over their sum.

    Jackson and Mudholkar (1979) take a power h0 of the sum to be normal. Where one eigenvalue stands far above many
    others, h0 is not positive and that fails, so a chi-squared with the same three moments is used (Pearson, 1959).
    """
    from scipy.special import chdtri, ndtri

    scatter = scatter / scatter.trace()
    second, third = float(np.square(scatter).sum()), float((multiply(scatter, scatter) * scatter).sum())
    power = 1 - 2 * third / (3 * second**2)
    step = power * (-ndtri(alpha) * sqrt(2 * second) + second * (power - 1))
    if power > 0:
        return exp(log1p(step) / power) if step > -1 else 0.0
    freedom = second**3 / third**2
    return max(1 + third / second * float(chdtri(freedom, alpha) - freedom), 0.0)


def _box(errors: np.ndarray, alpha: float) -> float:
    """That of a scaled chi-squared with the mean and variance of these errors (Box, 1954), over their mean."""
    from scipy.special import chdtri

    spread = float((errors / errors.mean()).var(ddof=1))
    return float(chdtri(2 / spread, alpha)) * spread / 2 if spread else 1.0


def control_limits(fitted: Fitted, X: Any, alpha: float, method: str) -> ControlLimits:
    check_choice(method, "method", _METHODS)
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise ValueError(f"alpha is the chance of a false alarm, and must be between 0 and 1, not {alpha!r}")
    fitted, alpha = fitted.principal or fitted, float(alpha)
    source, metric = diagnostics.open_rows(fitted, X), diagnostics.precise_metric(fitted)
    if method == "box":
        errors = np.concatenate(source.reduce(partial(_listed_distances, metric=metric), _add, len(metric.axes), 1))
    else:
        scatter = _residual_scatter(source, metric)
    rows = source.counted_rows()
    if rows < 2:
        raise ValueError(f"control limits need at least 2 rows that were in control, not {rows}")
    t2 = _t2_limit(fitted, rows, alpha)
    if method == "box":
        q = errors.mean() and errors.mean() * _box(errors, alpha)
    else:
        mean = scatter.trace() / (rows - (fitted.settings.center is True))
        q = mean and mean * _jackson_mudholkar(scatter, alpha)
    if not fitted.rest:
        # A model with no residual leaves only rounding, which must not be an alarm.
        eps = float(np.finfo(np.float32 if source.single else fitted.components.dtype).eps)
        floor = diagnostics.rounding_residual(metric, fitted.total, eps, t2)
        if q <= floor and rows - 1 <= fitted.n_components < fitted.n_seen_features:
            raise ValueError(
                f"{fitted.n_components} components fit these {rows} rows exactly, so they tell nothing of Q for a new "
                "row; keep fewer components, or pass other rows"
            )
        q = max(q, floor)
    return ControlLimits(t2, float(np.ldexp(q, 2 * fitted.exponent)))


def contributions(fitted: Fitted, X: Any, invalid: str) -> Contributions:
    fitted = fitted.principal or fitted
    source, d = diagnostics.open_rows(fitted, X, invalid), fitted.n_features
    metric = fitted.scorers.get(contributions) or fitted.scorers.setdefault(contributions, _cell_metric(fitted))
    both = source.map_rows(partial(write_contributions, metric=metric), (2, d), None, 0 if source.fill == 1 else d)
    parts = both[..., 0, :], both[..., 1, :]
    if fitted.settings.output_type == "numpy":
        return Contributions(*parts)
    columns = column_axis(fitted.layout or layout_of(X), fitted.names or names_of(X))
    return Contributions(*(like_rows(X, part, columns) for part in parts))


def _cell_metric(fitted: Fitted) -> Metric:
    """Axes of zero variance add nothing to T2, but are not part of the residual."""
    metric = diagnostics.metric_of(fitted, True, float(np.ldexp(1.0, fitted.exponent)))
    if 0 < fitted.rank == fitted.n_components:
        return metric
    axes = diagnostics.precise_metric(fitted).axes if fitted.n_components else np.zeros((1, fitted.n_features))
    gains = np.zeros(len(axes))
    gains[: fitted.rank] = fitted.values[: fitted.rank] ** -0.5
    return metric._replace(axes=axes, gains=gains)
