"""The fit of greatest likelihood, given the cells that were seen."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastpca._accuracy.native import tolerance, zero_noise
from fastpca._linalg.gaps.census import Census
from fastpca._linalg.gaps.completion import LEAST_VARIANCE, all_eigenpairs
from fastpca._linalg.moments.native import Accumulator, Scaling
from fastpca._linalg.products.native import multiply
from fastpca._runtime.checks import check_matrices_fit
from fastpca._solvers.counting import most_components
from fastpca._solvers.gaps import identifiability
from fastpca._solvers.gaps.acceleration import MOST_PASSES, converge
from fastpca._solvers.gaps.expectation import Cells
from fastpca._solvers.gaps.low_rank import LowRank
from fastpca._solvers.gaps.table import GappedTable
from fastpca._solvers.gaps.unrestricted import Unrestricted
from fastpca._solvers.native import Settings, solve_precomputed
from fastpca._solvers.problem import EPS, Solution

_MARGIN = 4  # between the estimated distance from the limit and the promised tolerance
_SINGLE_TOLERANCE = 1e-6  # well inside the promise, because a loose estimate of that distance is less sure
_MATRICES = 32  # of an unrestricted fit: the history, and what a pass needs
_SMALL_SHARE = 1e-3  # of the least column variance; see `small_variance` of LowRank
_ROUNDING_SHARE = 1e-8  # of the total variance: the tolerance of a smaller one would be under the rounding
_NOISELESS_ULPS = 1e3  # the noise deviation is held this far above the rounding of the arithmetic
_ZERO_MARGIN = 10  # a variance within this factor of its floor is zero


class Estimate(NamedTuple):
    """A solution whose scaling knows only the seen cells, so that the total variance is apart from it."""

    solution: Solution
    total: float
    passes: int


def seen_moments(census: Census, ddof: float, weighted: bool) -> tuple[Accumulator, float]:
    """Moments that give each column the mean and variance of its cells, and their divisor."""
    accumulator = census.accumulator(np.zeros(census.d))
    divisor = accumulator.divisor(ddof, weighted)
    own_divisors = np.where(census.weight > ddof, census.weight - ddof, census.weight)
    accumulator.scatter[:] = np.square(census.deviation * census.scale) * (census.weight / own_divisors) * divisor
    return accumulator, divisor


def _converged(problem: Any, start: np.ndarray, scaling: Scaling, check: Callable[[Any], None]) -> tuple[Any, int]:
    answer, passes, done = converge(problem, start, min(tolerance(scaling.eps), _SINGLE_TOLERANCE) / _MARGIN)
    check(answer)
    if not done:
        raise np.linalg.LinAlgError(
            f"EM did not converge in {MOST_PASSES} passes, because the cells that were seen barely determine the "
            f"model; {identifiability.ADVICE}"
        )
    return answer, passes


def _move_mean(scaling: Scaling, kept: np.ndarray, shift: np.ndarray) -> None:
    accumulator = scaling.accumulator
    high, low = accumulator.mean_hi[kept], accumulator.mean_lo[kept] + shift
    accumulator.mean_hi[kept] = moved = high + low
    accumulator.mean_lo[kept] = (high - moved) + low


def likeliest_covariance(table: GappedTable, scaling: Scaling, fits_mean: bool) -> tuple[np.ndarray, int]:
    """In the units and for the divisor of `scaling`, whose mean it moves; and the number of passes."""
    varying, d = np.flatnonzero(scaling.variance), len(scaling.variance)
    matrix, rows = np.zeros((d, d)), table.census.rows
    if not len(varying):
        return matrix, 1
    if rows < len(varying) + fits_mean:
        raise ValueError(
            f"an unrestricted covariance of {len(varying)} columns with gaps needs more rows than columns, but X has "
            f'{rows}; pass a count well under that as n_components, or use missing="mean" or "pairwise"'
        )
    check_matrices_fit(table.census.d, _MATRICES, "unrestricted covariance matrix")
    deviations = np.sqrt(scaling.variance[varying])
    cells = Cells(table, scaling, varying, scaling.factor[varying] / deviations, fits_mean)
    identifiability.check_pairs(table, cells.columns)

    def remove_null_variances(answer: tuple[np.ndarray, np.ndarray]) -> None:
        values, axes = all_eigenpairs(answer[1])
        null = values <= _ZERO_MARGIN * LEAST_VARIANCE
        if null.any():
            identifiability.check_relations(table, cells.columns, axes[null])
            answer[1][...] = multiply(axes[~null].T * values[~null], axes[~null])

    problem = Unrestricted(cells)
    (mean, covariance), passes = _converged(problem, problem.start(), scaling, remove_null_variances)
    _move_mean(scaling, varying, mean * cells.inverse_factor)
    gains = np.outer(deviations, deviations) * (0.5 * cells.weight / scaling.divisor)
    matrix[np.ix_(varying, varying)] = (covariance + covariance.T) * gains
    return matrix, passes


def _unrestricted(table: GappedTable, settings: Settings, scaling: Scaling) -> Estimate:
    matrix, passes = likeliest_covariance(table, scaling, settings.center is True)
    weight = scaling.accumulator.weight
    found = solve_precomputed(matrix, None, weight, Settings(settings.n_components, ddof=0))[0]
    values, rest = (np.ldexp(part, 2 * found.scaling.exponent) for part in (found.values, found.rest))
    return Estimate(Solution(scaling, values, found.axes, float(rest), "em"), float(matrix.trace()), passes)


def _low_rank(table: GappedTable, settings: Settings, scaling: Scaling, k: int) -> Estimate:
    d, varying = len(scaling.variance), np.flatnonzero(scaling.variance)
    cells = Cells(table, scaling, np.arange(d), scaling.factor, settings.center is True)
    identifiability.check_linked(table, cells.columns[varying])
    least = float(scaling.variance[varying].min())
    least_noise = max(LEAST_VARIANCE * least, (_NOISELESS_ULPS * EPS) ** 2 * scaling.total)
    problem = LowRank(cells, k, least_noise, max(_SMALL_SHARE * least, _ROUNDING_SHARE * scaling.total))
    zero = _ZERO_MARGIN * least_noise

    def check(answer: Any) -> None:
        if answer.rest <= zero * (d - k):
            identifiability.check_enough_cells(table, d, k)

    (mean, values, found, rest), passes = _converged(problem, problem.start(scaling.total), scaling, check)
    _move_mean(scaling, np.arange(d), mean * cells.inverse_factor)
    axes = np.where((scaling.variance > 0) | (np.abs(found.T) > _ROUNDING_SHARE), found.T, 0).copy()
    gain = cells.weight / scaling.divisor
    values, rest = np.where(values > zero, values * gain, 0), rest * gain if rest > zero * (d - k) else 0.0
    zero_noise(scaling, values, axes, 0, 0)
    return Estimate(Solution(scaling, values, axes, rest, "em"), float(values.sum() + rest), passes)


def solve(table: GappedTable, settings: Settings, scaling: Scaling) -> Estimate:
    """`scaling` is of the `seen_moments` of the columns that have cells."""
    d, k = len(scaling.variance), settings.n_components
    most_components(settings, max(table.census.rows, scaling.accumulator.weight), d)
    # With one direction left for the noise, the model is no restriction.
    if type(k) is int and k < d - 1 and scaling.total > 0:
        return _low_rank(table, settings, scaling, k)
    return _unrestricted(table, settings, scaling)
