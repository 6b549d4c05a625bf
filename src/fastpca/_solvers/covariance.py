"""The covariance route: one pass for the d x d matrix, then its eigenpairs, then more passes only if needed."""

from __future__ import annotations

import numpy as np

from fastpca._accuracy.native import first_unresolved, rest_is_resolved, zero_noise, zero_one_pass_noise
from fastpca._linalg.eigen.native import eigenpairs
from fastpca._linalg.moments.native import Scaling
from fastpca._solvers import svd
from fastpca._solvers.counting import most_components, must_be_resolved, truncate
from fastpca._solvers.native import Settings
from fastpca._solvers.problem import EPS, Solution, scale_rows, scores_noise
from fastpca._solvers.refinement import refine
from fastpca._sources import Source

_SHARED_SCORES_NOISE = 16 * EPS**2  # a second pass over correlated columns leaves up to an eighth of this
_TAIL_MARGIN = 30  # variances this close to being unresolved are measured again too


def live_eigenpairs(
    scaling: Scaling, matrix: np.ndarray, count: int, may_refine: bool = False
) -> tuple[np.ndarray, np.ndarray, float]:
    """Constant columns are left out, and come back as exact unit axes."""
    if not scaling.constant_count:
        return eigenpairs(matrix, count, scaling.eps, may_refine=may_refine)
    live, constant = np.flatnonzero(scaling.factor), np.flatnonzero(scaling.factor == 0)
    found = min(count, len(live))
    values, axes, error = np.zeros(count), np.zeros((count, len(matrix))), 0.0
    if found:
        matrix = matrix[np.ix_(live, live)]
        values[:found], axes[:found, live], error = eigenpairs(matrix, found, scaling.eps, may_refine=may_refine)
    axes[np.arange(found, count), constant[: count - found]] = 1
    return values, axes, error


def _leading_pairs(
    scaling: Scaling, settings: Settings, most: int, may_refine: bool
) -> tuple[np.ndarray, np.ndarray, float]:
    """Just `most` eigenpairs if they and the variance beyond them are resolved, and otherwise all."""
    matrix = scaling.matrix()
    if most < len(matrix) and type(settings.n_components) is int:
        values, axes, error = live_eigenpairs(scaling, matrix, most, may_refine)
        resolved = first_unresolved(scaling, values, axes, error, most) == most
        if resolved and rest_is_resolved(scaling, values, most, scaling.accumulator.product_error):
            return values, axes, error
    return live_eigenpairs(scaling, matrix, len(matrix), may_refine)


def solve_moments(scaling: Scaling, settings: Settings, rows: float) -> Solution:
    """With no second pass, what the matrix cannot tell from zero is zero."""
    most = most_components(settings, rows, scaling.accumulator.d)
    values, axes, error = _leading_pairs(scaling, settings, most, may_refine=False)
    if rows < len(values) + 1:
        values[int(rows) - settings.center :] = 0
    zero_one_pass_noise(scaling, values, axes, error)
    return truncate(settings, scaling, values, axes, most, "covariance", scaling.accumulator.d)


def solve(source: Source, settings: Settings, allow_single: bool = True) -> Solution:
    scaling = scale_rows(source, settings, False, allow_single)
    d = source.shape[1]
    rows = source.counted_rows()
    most = most_components(settings, max(rows, scaling.accumulator.weight), d)
    values, axes, error = _leading_pairs(scaling, settings, most, may_refine=True)
    product_error = scaling.accumulator.product_error
    # With few rows or constant columns, the last variances are zero without any doubt.
    possible = min(rows - settings.center, d - scaling.constant_count)
    checked = min(most, possible)
    if most < len(values) or type(settings.n_components) is float:
        checked = min(must_be_resolved(settings, values, scaling, most, product_error), possible)
    if first_unresolved(scaling, values, axes, error, checked) < checked:
        if allow_single and product_error > 1e3 * EPS:
            return solve(source, settings, allow_single=False)
        start = first_unresolved(scaling, values, axes, error, checked, _TAIL_MARGIN)
        live = d - scaling.constant_count
        refined = refine(source, scaling, values[:live], axes[:live], start)
        if refined is None:
            return svd.solve(source, settings, scaling)
        values[:live], axes[:live] = refined
        product_error, error = scores_noise(d), 0.0
    if possible < len(values):
        values[possible:] = 0
    zero_noise(scaling, values, axes, product_error, error, _SHARED_SCORES_NOISE)
    return truncate(settings, scaling, values, axes, most, "covariance", possible)


def is_resolved(scaling: Scaling) -> bool:
    """Whether every variance is known to the promised tolerance, so that more rows may be added to the moments."""
    live = scaling.accumulator.d - scaling.constant_count
    values, axes, error = live_eigenpairs(scaling, scaling.matrix(), scaling.accumulator.d)
    return first_unresolved(scaling, values, axes, error, live, one_pass=True) == live
