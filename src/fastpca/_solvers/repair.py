"""Measures again, in float64, the few variances that cheaper products left in doubt.

One pass gives the exact covariance of the scores along those axes, and their exact coupling c to each other axis. A far
larger variance w has leaked c**2 / w into them, which is subtracted. The other couplings only count as error.
"""

from __future__ import annotations

from operator import iadd

import numpy as np

from fastpca._accuracy import scores as verdicts
from fastpca._accuracy.native import ErrorBounds, first_unresolved, scores_noise, zero_noise
from fastpca._linalg import blocks
from fastpca._linalg.eigen.native import eigenpairs
from fastpca._linalg.moments.native import Scaling
from fastpca._linalg.products.native import multiply
from fastpca._solvers.refinement import measure_scores
from fastpca._sources import Source
from fastpca._sources.dense import ArraySource

_MOST_PASSES = 3
_FAR = 4  # the ratio of variances from which a leak is subtracted
_SKEW = 1e-6  # Axes that are found for float32 results may be this far from orthonormal.
_FUSED_RANGE = 1e-8  # A variance above this share of the first needs no scores of its own to be measured by.


def _measure(source: Source, scaling: Scaling, axes: np.ndarray, fused: bool) -> tuple[np.ndarray, np.ndarray]:
    """As `measure_scores`. The fused product reads the rows only once, but errs by eps of the first variance."""
    if not fused:
        return measure_scores(source, scaling, axes, True)
    centering = scaling.centering
    image = source.reduce(
        lambda block, weights: blocks.scatter_times(block, centering, axes, weights), iadd, len(axes), 0, True
    )
    image /= scaling.divisor
    block = multiply(image, axes.T)
    return (block + block.T) / 2, image


def _correct_scatter(scaling: Scaling, axes: np.ndarray, image: np.ndarray, values: np.ndarray) -> None:
    """Make the scatter exact along these eigenvectors of it, for `partial_fit` to go on from."""
    accumulator = scaling.accumulator
    change = image - values[:, None] * axes
    change -= multiply(multiply(change, axes.T), axes) / 2
    units = np.divide(accumulator.scale, scaling.factor, out=np.zeros(accumulator.d), where=scaling.factor > 0)
    both = np.concatenate([axes, change]) * (units * scaling.divisor**0.5)
    with np.errstate(all="ignore"):  # Below its diagonal is memory that was never written.
        accumulator.scatter[:] += multiply(both.T, np.roll(both, len(axes), 0))


def _repair(
    table: Source | np.ndarray,
    scaling: Scaling,
    values: np.ndarray,
    axes: np.ndarray,
    doubtful: list[int],
    spoiled: bool,
) -> bool:
    """Correct the leading eigenpairs of the scatter in place. Returns False if only a float64 scatter will do.

    `spoiled` says that some may miss the promise itself, and not just its margin. The scatter is then corrected too.
    """
    count, d = axes.shape
    source = table if isinstance(table, Source) else ArraySource(table)
    # In multiply-adds over d: the repair, against a float64 scatter and its eigenpairs.
    n = source.shape[0]
    if len(doubtful) * (2 * n + 8 * count) > d * (n / 2 + d + 2 * count):
        return False
    indices, others = np.array(doubtful), np.arange(count) < d - scaling.constant_count
    others[indices] = False
    # No variance that was not found is above the last that was.
    unseen = values[-1] if count < d else None
    for done in range(_MOST_PASSES):
        measured = axes[indices]
        block, image = _measure(source, scaling, measured, values[indices].min() > _FUSED_RANGE * values[0])
        if spoiled and not done:
            _correct_scatter(scaling, measured, image, values[indices])
        couplings = multiply(image, axes.T)
        errors = np.zeros(len(indices))
        if unseen is not None:
            residuals = np.linalg.norm(image - multiply(couplings, axes), axis=1)
            errors = verdicts.coupling_shifts(residuals, (block.diagonal() - unseen).clip(min=0))
        couplings *= others
        far = others & (values > _FAR * block.diagonal()[:, None])
        angles = np.divide(couplings, values, out=np.zeros_like(couplings), where=far)
        errors += verdicts.leak_errors(scaling, values, block.diagonal(), couplings, far)
        leaks = multiply(angles, couplings.T)
        found, rotation, error = eigenpairs(block - (leaks + leaks.T) / 2, len(indices), scaling.eps)
        corrected = multiply(rotation, measured - multiply(angles, axes))
        axes += multiply(angles.T, measured)
        values[indices], axes[indices] = found.clip(min=0), corrected
        errors = np.einsum("ij,ij,j->i", rotation, rotation, errors) + error
        least_other = 0 if unseen is not None else values[others].min(initial=np.inf)
        if verdicts.are_repaired(scaling, values[indices], corrected, errors, least_other):
            if (np.diff(values) > 0).any():
                order = np.argsort(-values, kind="stable")
                values[:], axes[:] = values[order], axes[order]
            return True
        if unseen is not None:
            break  # Another pass would not bring the axes any nearer.
    return False


def _resolves_rest(bounds: ErrorBounds, rest: float, values: np.ndarray, axes: np.ndarray) -> bool:
    """The errors of a wide column do not reach the rest if the column lies within the axes."""
    if bounds.resolves_rest(rest, rest, values[-1]):
        return True
    outside = (1 - np.einsum("ij,ij->j", axes, axes)).clip(min=0) + _SKEW
    return bounds.resolves_rest(rest, rest, values[-1], outside)


def repair_leading(
    table: Source | np.ndarray,
    scaling: Scaling,
    bounds: ErrorBounds,
    values: np.ndarray,
    axes: np.ndarray,
    rest: float,
    possible: int,
) -> bool:
    """Whether these few eigenpairs and the `rest` outside them are resolved, after any repair."""
    if not _resolves_rest(bounds, rest, values, axes):
        return False
    arguments = values, axes, len(values), possible, scaling.total
    doubtful = bounds.doubtful(*arguments)
    return not doubtful or _repair(table, scaling, values, axes, doubtful, bool(bounds.doubtful(*arguments, 1)))


def repair_all(
    table: Source | np.ndarray,
    scaling: Scaling,
    bounds: ErrorBounds,
    pairs: tuple[np.ndarray, np.ndarray, float],
    kept: int,
    possible: int,
) -> bool:
    """The same, given all the eigenpairs and the eigensolver's error. Their noise is zeroed."""
    values, axes, error = pairs
    d, rest = len(values), values[kept:].sum()
    if kept < possible and not _resolves_rest(bounds, rest, values[:kept], axes[:kept]):
        kept = d
    first = first_unresolved(scaling, values, axes, error, kept, possible)
    doubtful = {*bounds.doubtful(values, axes, kept, possible, scaling.total), *range(first, min(kept, possible))}
    if not doubtful:
        zero_noise(scaling, values, axes, 0, 0, 0, possible)
        return True
    if not _repair(table, scaling, values, axes, sorted(doubtful), True):
        return False
    if kept >= possible:
        scaling.accumulator.product_errors = None  # Now they are within the promise along every axis.
    zero_noise(scaling, values, axes, scores_noise(d), 0, verdicts.SHARED_SCORES_NOISE, possible)
    return True
