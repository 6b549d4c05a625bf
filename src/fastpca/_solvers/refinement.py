"""A second pass for variances that the covariance matrix could not resolve.

Forming the covariance squares the condition number. But the covariance of the scores along the first answer's
axes is nearly diagonal, and each of its entries can be measured to its own scale, so it can be solved to an SVD's
accuracy. Only the rows and columns of the unresolved axes are measured.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from fastpca._accuracy.native import tolerance
from fastpca._linalg import blocks
from fastpca._linalg.eigen.graded import JACOBI_ORDER, resolve_tail
from fastpca._linalg.eigen.native import jacobi_eigenpairs, rough_eigenpairs
from fastpca._linalg.moments.native import Accumulator, Scaling
from fastpca._linalg.products.native import multiply
from fastpca._solvers.problem import EPS, scores_noise
from fastpca._sources import Source

Measured = tuple[Accumulator, np.ndarray | float]

_MOST_PASSES = 4
_NOISE_MARGIN = 8  # by which `scores_noise` exceeds the usual rounding
_FIRST_ORDER = 1e-10  # the square of a smaller angle is lost in rounding
_CANCELLED_ULPS = 8  # of the measured variances that a refined one is made from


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


def _scores_covariance(
    source: Source, scaling: Scaling, values: np.ndarray, axes: np.ndarray, start: int
) -> np.ndarray:
    tail = axes[start:]
    task = partial(_measure, centering=scaling.centering, tail=tail, cross=start > 0)
    accumulator, cross = source.reduce(task, _combine, len(tail), held=len(tail), drop_unweighted=True)
    matrix = np.diag(values)
    matrix[start:, start:] = accumulator.covariance(scaling.divisor, False)
    if not scaling.center:
        matrix[start:, start:] += np.outer(accumulator.mean_hi, accumulator.mean_hi) * (
            accumulator.weight / scaling.divisor
        )
    if start:
        matrix[start:, :start] = multiply(np.asarray(cross), axes[:start].T) / scaling.divisor
        matrix[:start, start:] = matrix[start:, :start].T
    return matrix


def _leaks_removed(matrix: np.ndarray, values: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """The first-order rotation by the angles under eps, which Jacobi leaves although they swamp narrow scores."""
    coupling = np.tril(multiply(multiply(rotation, matrix), rotation.T), -1)
    gaps = values - values[:, None]
    angles = np.divide(coupling, gaps, out=np.zeros_like(gaps), where=np.abs(coupling) < _FIRST_ORDER * gaps)
    return angles.T - angles


def _noise(scaling: Scaling, axes: np.ndarray) -> np.ndarray:
    return scores_noise(axes.shape[1]) * np.einsum("ij,ij,j->i", axes, axes, scaling.variance)


def _errors(
    scaling: Scaling, matrix: np.ndarray, axes: np.ndarray, values: np.ndarray, rotation: np.ndarray, start: int
) -> np.ndarray:
    """Of the variances that `rotation` finds in `matrix`, which was measured along `axes` from `start` on."""
    noise = np.einsum("ij,ij,j->i", rotation, rotation, _noise(scaling, axes) / _NOISE_MARGIN)
    errors = np.einsum("ij,ij,j->i", rotation, rotation, _CANCELLED_ULPS * EPS * matrix.diagonal())
    errors += noise + np.sqrt(noise) * np.sqrt(values) / 2  # the noise of the scores also beats with their signal
    if start:
        # What leaked from the earlier axes is known only as well as their variances are.
        trusted = matrix.diagonal()[:start]
        leaks = multiply(rotation[start:, start:], matrix[start:, :start])
        gains = np.divide(tolerance(scaling.eps), trusted, out=np.zeros(start), where=trusted > 0)
        errors[start:] += np.einsum("ij,ij->i", leaks * gains, leaks)
    return errors


def _allowed(scaling: Scaling, values: np.ndarray, axes: np.ndarray) -> np.ndarray:
    noise = _noise(scaling, axes)
    return tolerance(scaling.eps) * values + np.sqrt(noise) * np.sqrt(values) / 2 + noise


def _solve(scaling: Scaling, matrix: np.ndarray, axes: np.ndarray, trusted: int) -> tuple[np.ndarray, ...]:
    """The variances, the rotation and the new axes. The first `trusted` axes need no rotation among themselves."""
    if trusted and len(matrix) > JACOBI_ORDER:
        values, rotation, error = resolve_tail(
            matrix, matrix.diagonal(), np.eye(len(matrix)), trusted, rough_eigenpairs, scaling.eps
        )
        values, rotated = values.clip(min=0), multiply(rotation, axes)
        if (_NOISE_MARGIN * error <= _allowed(scaling, values, rotated)).all():
            return values, rotation, rotated
    values, rotation = jacobi_eigenpairs(matrix)
    return values, rotation, multiply(rotation, axes)


def refine(
    source: Source, scaling: Scaling, values: np.ndarray, axes: np.ndarray, trusted: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Better eigenpairs, given all of them with all but the first `trusted` in doubt.

    None if they do not settle: each pass removes the leaks of about 16 more decades of column widths.
    """
    start = trusted if trusted >= len(axes) // 3 else 0  # else measuring everything is cheaper than the cross products
    for _ in range(_MOST_PASSES):
        matrix = _scores_covariance(source, scaling, values, axes, start)
        values, rotation, rotated = _solve(scaling, matrix, axes, trusted)
        errors = _errors(scaling, matrix, axes, values, rotation, start)
        axes, start, trusted = rotated, 0, 0
        if (errors <= _allowed(scaling, values, axes)).all():
            return values, axes
        # In mixed units, the scores along a narrow axis may have been mostly leaks from wide ones, which cancel.
        axes += multiply(_leaks_removed(matrix, values, rotation), axes)
    return None
