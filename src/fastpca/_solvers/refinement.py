"""A second pass for variances that the covariance matrix could not resolve.

Forming the covariance squares the condition number. But the covariance of the scores along the first answer's
axes is nearly diagonal, and each of its entries can be measured to its own scale, so it can be solved to an SVD's
accuracy. Only the rows and columns of the unresolved axes are measured.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fastpca._accuracy import scores as verdicts
from fastpca._accuracy.native import first_unresolved, rounding_may_swamp, scores_noise, zero_noise
from fastpca._linalg import blocks
from fastpca._linalg.eigen.native import jacobi_eigenpairs
from fastpca._linalg.moments.native import Accumulator, Scaling
from fastpca._linalg.products.native import multiply
from fastpca._solvers import svd
from fastpca._solvers.counting import truncate
from fastpca._solvers.polish import measure_exactly, remove_leaks, second_moments
from fastpca._solvers.problem import Solution, scale_rows
from fastpca._sources import Source
from fastpca._sources.dense import ArraySource

if TYPE_CHECKING:
    from fastpca._solvers.native import Settings

Measured = tuple[Accumulator, np.ndarray | float]

_MOST_PASSES = 4
_TAIL_MARGIN = 30  # Variances this close to being unresolved are measured again too.


def _measure(
    block: blocks.Block, weights: np.ndarray | None, centering: blocks.Centering, tail: np.ndarray, cross: bool
) -> Measured:
    """The moments of the scores along `tail` and, with `cross`, their products with the columns."""
    scores = blocks.scores(block, centering, tail)
    accumulator = blocks.accumulate(scores, weights)
    if not cross:
        return accumulator, 0.0
    return accumulator, blocks.combine_rows(
        block, centering, (scores if weights is None else scores * weights[:, None]).T
    )


def _combine(first: Measured, second: Measured) -> Measured:
    return first[0].merge(second[0]), first[1] + second[1]


def measure_scores(source: Source, scaling: Scaling, axes: np.ndarray, cross: bool) -> tuple[np.ndarray, np.ndarray]:
    """The covariance of the scores along these axes and, with `cross`, their covariance with the columns."""
    task = partial(_measure, centering=scaling.centering, tail=axes, cross=cross)
    accumulator, products = source.reduce(task, _combine, len(axes), held=len(axes), drop_unweighted=True)
    return second_moments(accumulator, scaling), np.asarray(products) / scaling.divisor


def _scores_covariance(
    source: Source, scaling: Scaling, values: np.ndarray, axes: np.ndarray, start: int
) -> np.ndarray:
    matrix = np.diag(values)
    matrix[start:, start:], image = measure_scores(source, scaling, axes[start:], start > 0)
    if start:
        matrix[start:, :start] = multiply(image, axes[:start].T)
        matrix[:start, start:] = matrix[start:, :start].T
    return matrix


def refine(
    source: Source, scaling: Scaling, values: np.ndarray, axes: np.ndarray, trusted: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Better eigenpairs, given all of them with all but the first `trusted` in doubt.

    None if they do not settle: each pass removes the leaks of about 16 more decades of column widths.
    """
    start = trusted if trusted >= len(axes) // 3 else 0  # else measuring everything is cheaper than the cross products
    for _ in range(_MOST_PASSES):
        matrix = _scores_covariance(source, scaling, values, axes, start)
        values, rotation = jacobi_eigenpairs(matrix)
        errors = verdicts.refined_errors(scaling, matrix, axes, values, rotation, start)
        # In mixed units, the scores along a narrow axis may have been mostly leaks from wide ones, which cancel.
        remove_leaks(values, rotation, partial(multiply, right=matrix))
        axes, start = multiply(rotation, axes), 0
        if verdicts.are_resolved(scaling, values, axes, errors):
            return values, axes
    return None


def solve(
    table: Source | np.ndarray,
    settings: Settings,
    scaling: Scaling,
    pairs: tuple[np.ndarray, np.ndarray, float],
    most: int,
    possible: int,
) -> Solution:
    """Go on from all the eigenpairs of the scatter, and the eigensolver's error."""
    source = table if isinstance(table, Source) else ArraySource(table)
    values, axes, error = pairs
    d = len(values)
    varying = d - scaling.constant_count
    start = min(first_unresolved(scaling, values, axes, error, d, possible, False, _TAIL_MARGIN), varying - 1)
    if rounding_may_swamp(scaling, axes[start:]):
        return svd.solve(source, settings, scaling)
    if start:
        remove_leaks(values[:start], axes, lambda vectors: multiply(vectors, scaling.matrix()))
    refined = refine(source, scaling, values[:varying], axes[:varying], start)
    if refined is None:
        return svd.solve(source, settings, scaling)
    values[:varying], axes[:varying] = refined
    # Only now is it known how small the real variances are. Narrow columns may be collinear too.
    rank = zero_noise(scaling, values, axes, scores_noise(d), 0, verdicts.SHARED_SCORES_NOISE, possible)
    if 0 < rank < varying and verdicts.zeros_may_swamp(scaling, values[rank - 1], axes[rank:varying]):
        return svd.solve(source, settings, scaling)
    measure_exactly(source, scaling, values, axes)
    return truncate(settings, scaling, values, axes, most, "covariance", possible)


def in_float64(table: Source | np.ndarray, settings: Settings) -> Scaling:
    return scale_rows(table if isinstance(table, Source) else ArraySource(table), settings, False)
