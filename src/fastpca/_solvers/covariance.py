"""The covariance route: one pass for the d x d matrix, then its eigenpairs, then more passes only if needed."""

from __future__ import annotations

from fastpca._accuracy.native import first_unresolved, product_bounds
from fastpca._linalg.moments.native import Scaling
from fastpca._solvers.counting import most_components
from fastpca._solvers.native import Settings, solve_scatter, varying_eigenpairs
from fastpca._solvers.precision import cheap_products, needs_of
from fastpca._solvers.problem import Solution, scale_rows
from fastpca._sources import Source


def solve(source: Source, settings: Settings) -> Solution:
    scaling = scale_rows(source, settings, False, cheap_products(source, needs_of(settings)))
    return solve_moments(scaling, settings, source.counted_rows(), source)


def solve_moments(
    scaling: Scaling, settings: Settings, rows: int, source: Source | None = None, weight: float = 0
) -> Solution:
    most = most_components(settings, rows, scaling.accumulator.d, weight or scaling.accumulator.weight)
    return solve_scatter(scaling, settings, most, rows, source)


def is_resolved(scaling: Scaling, count: int) -> bool:
    """Whether this many variances are known to the promised tolerance, so that more rows may be added to them."""
    values, axes, error = varying_eigenpairs(scaling, scaling.matrix(), count)
    bounds, possible = product_bounds(scaling), scaling.accumulator.d - scaling.constant_count
    if bounds is not None and bounds.doubtful(values, axes, count, possible, scaling.total, 1):
        return False
    return first_unresolved(scaling, values, axes, error, count) == count
