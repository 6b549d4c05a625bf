"""Last corrections for very mixed units, where an error of one ulp in a wide column can swamp a narrow axis."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from fastpca._accuracy import scores as verdicts
from fastpca._accuracy.native import zero_noise
from fastpca._linalg import blocks
from fastpca._linalg.eigen.native import jacobi_eigenpairs
from fastpca._linalg.exact_scores import exact_scores
from fastpca._linalg.moments.native import Accumulator, Scaling
from fastpca._linalg.products.native import multiply
from fastpca._sources import Source

_FIRST_ORDER = 1e-10  # The square of a smaller angle is lost in rounding.


def remove_leaks(values: np.ndarray, axes: np.ndarray, times_covariance: Callable[[np.ndarray], np.ndarray]) -> None:
    """In place, make the scores of the narrowest axes uncorrelated with those of the wider ones.

    An eigensolver leaves angles under eps. In mixed units, even those carry a wide axis' scores into a narrow one's.
    """
    narrow = verdicts.may_hold_leaks(values)
    if not narrow.size:
        return
    gaps = values - values[narrow, None]
    least = values[values > 0].min(initial=values[0])
    for _ in range(2 + int(np.log10(values[0]) - np.log10(least)) // 30):  # Each round removes 30 decades of variance.
        coupling = multiply(times_covariance(axes[narrow]), axes[: len(values)].T)
        angles = np.divide(coupling, gaps, out=np.zeros_like(gaps), where=np.abs(coupling) < _FIRST_ORDER * gaps)
        leaks = multiply(angles, axes[: len(values)])
        axes[: len(values)] += multiply(angles.T, axes[narrow])
        axes[narrow] -= leaks


def second_moments(scores: Accumulator, scaling: Scaling) -> np.ndarray:
    """Of scores whose moments these are: their covariance, or their mean squares if the model is not centred."""
    matrix = scores.covariance(scaling.divisor, False)
    if not scaling.center:
        matrix += np.outer(scores.mean_hi, scores.mean_hi) * (scores.weight / scaling.divisor)
    return matrix


def _measure(
    block: blocks.Block, weights: np.ndarray | None, centering: blocks.Centering, axes: np.ndarray
) -> Accumulator:
    return blocks.accumulate(exact_scores(block, centering, axes), weights)


def measure_exactly(source: Source, scaling: Scaling, values: np.ndarray, axes: np.ndarray) -> None:
    """In place, solve again within the span of the nonzero axes, if the rounding of scores could break the promise."""
    rank = int(np.count_nonzero(values))
    values, axes = values[:rank], axes[:rank]
    if not verdicts.need_exact_scores(scaling, values, axes):
        return
    task = partial(_measure, centering=scaling.centering, axes=axes)
    scores = source.reduce(task, Accumulator.merge, 4 * rank, 8 * axes.shape[1], drop_unweighted=True)
    matrix = second_moments(scores, scaling)
    values[:], rotation = jacobi_eigenpairs(matrix)
    remove_leaks(values, rotation, partial(multiply, right=matrix))
    axes[:] = multiply(rotation, axes)
    zero_noise(scaling, values, axes, 0, 0)
