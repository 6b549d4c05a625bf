"""Measures again, in float64, the few variances that cheaper products left in doubt.

One pass gives the exact covariance of the scores along those axes, and their exact coupling c to each other axis. A far
larger variance w has leaked c**2 / w into them, which is subtracted. The other couplings only count as error.
"""

from __future__ import annotations

import numpy as np

from fastpca._accuracy import scores as verdicts
from fastpca._accuracy.native import ErrorBounds, first_unresolved, scores_noise, zero_noise
from fastpca._linalg.eigen.native import eigenpairs
from fastpca._linalg.moments.native import Scaling
from fastpca._linalg.products.native import multiply
from fastpca._solvers.refinement import measure_scores
from fastpca._sources import Source
from fastpca._sources.dense import ArraySource

_MOST_PASSES = 3
_FAR = 4  # the ratio of variances from which a leak is subtracted
_LARGEST_SHARE = 4  # If over one axis in this many is in doubt, a whole scatter in float64 is quicker.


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
    if _LARGEST_SHARE * len(doubtful) > d:
        return False
    source = table if isinstance(table, Source) else ArraySource(table)
    indices, others = np.array(doubtful), np.arange(count) < d - scaling.constant_count
    others[indices] = False
    # No variance that was not found is above the last that was.
    unseen = values[-1] if count < d else None
    for done in range(_MOST_PASSES):
        measured = axes[indices]
        block, image = measure_scores(source, scaling, measured, True)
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
    if not bounds.resolves_rest(rest, rest, values[-1]):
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
    if kept < possible and not bounds.resolves_rest(rest, rest, values[kept - 1]):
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
