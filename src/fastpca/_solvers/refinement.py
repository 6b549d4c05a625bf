"""A second pass for variances that the covariance matrix could not resolve.

Forming the covariance squares the condition number. But the covariance of the scores along the first answer's
axes is nearly diagonal, and each of its entries can be measured to its own scale, so Jacobi solves it to an SVD's
accuracy. Only the rows and columns of the unresolved axes are measured.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from fastpca._core import blocks
from fastpca._core.eigen import jacobi_eigenpairs
from fastpca._core.products import multiply
from fastpca._core.tally import Scaling, Tally
from fastpca._sources import Source

Measured = tuple[Tally, np.ndarray | float]


def _measure(
    block: blocks.Block, weights: np.ndarray | None, centering: blocks.Centering, tail: np.ndarray, cross: bool
) -> Measured:
    """The moments of the scores along `tail` and, with `cross`, their products with the columns."""
    scores = blocks.scores(block, centering, tail)
    tally = blocks.tally(scores, weights)
    if not cross:
        return tally, 0.0
    return tally, blocks.combine_rows(block, centering, (scores if weights is None else scores * weights[:, None]).T)


def _combine(first: Measured, second: Measured) -> Measured:
    return first[0].merge(second[0]), first[1] + second[1]


def refine(
    source: Source, scaling: Scaling, values: np.ndarray, axes: np.ndarray, start: int
) -> tuple[np.ndarray, np.ndarray]:
    """Better eigenpairs, given all of them with those from `start` on in doubt."""
    if start < len(axes) // 3:
        start = 0  # measuring everything is then cheaper than the cross products
    tail = axes[start:]
    task = partial(_measure, centering=scaling.centering, tail=tail, cross=start > 0)
    tally, cross = source.reduce(task, _combine, len(tail), held=len(tail), drop_unweighted=True)
    matrix = np.diag(values)
    matrix[start:, start:] = tally.covariance(scaling.divisor, False)
    if not scaling.center:
        matrix[start:, start:] += np.outer(tally.anchor, tally.anchor) * (tally.weight / scaling.divisor)
    if start:
        matrix[start:, :start] = multiply(np.asarray(cross), axes[:start].T) / scaling.divisor
        matrix[:start, start:] = matrix[start:, :start].T
    values, rotation = jacobi_eigenpairs(matrix)
    return values, multiply(rotation, axes)
