"""The verdicts on variances that come from the covariance of scores, measured in a second pass over the rows."""

from __future__ import annotations

import numpy as np

from fastpca._accuracy.native import householder_error, rounding_may_swamp, scores_noise, tolerance
from fastpca._linalg.moments.native import Scaling
from fastpca._linalg.products.native import multiply

_EPS = float(np.finfo(np.float64).eps)
SHARED_SCORES_NOISE = 16 * _EPS**2  # A pass over correlated columns leaves up to an eighth of this share of the reach.
# What a pivoted QR drops of a dependent column is still in the scores. An axis must be this much larger to whiten well.
DROPPED_RESIDUAL_MARGIN = 4
_BLENDED_SHARE = 1e-6  # Of the narrowest column; a real variance this small may be lost among several zeroed axes.
_NOISE_MARGIN = 8  # by which `scores_noise` exceeds the usual rounding
LEAK_RANGE = 1e-15  # Above this share of the first variance, a leak of a few eps stays far under the tolerance.
_CANCELLED_ULPS = 8  # of the measured variances that a refined one is made from


def _noise(scaling: Scaling, axes: np.ndarray) -> np.ndarray:
    return scores_noise(axes.shape[1]) * np.einsum("ij,ij,j->i", axes, axes, scaling.variance)


def refined_errors(
    scaling: Scaling, matrix: np.ndarray, axes: np.ndarray, values: np.ndarray, rotation: np.ndarray, start: int
) -> np.ndarray:
    """Of the variances that `rotation` finds in `matrix`, which was measured along `axes` from `start` on."""
    noise = np.einsum("ij,ij,j->i", rotation, rotation, _noise(scaling, axes) / _NOISE_MARGIN)
    errors = np.einsum("ij,ij,j->i", rotation, rotation, _CANCELLED_ULPS * _EPS * matrix.diagonal())
    errors += noise + np.sqrt(noise) * np.sqrt(values) / 2  # The noise also correlates with the scores by chance.
    if start:
        # What leaked from the earlier axes is known only as well as their variances are.
        trusted = matrix.diagonal()[:start]
        leaks = multiply(rotation[start:, start:], matrix[start:, :start])
        gains = np.divide(tolerance(scaling.eps), trusted, out=np.zeros(start), where=trusted > 0)
        errors[start:] += np.einsum("ij,ij->i", leaks * gains, leaks)
    return errors


def are_resolved(scaling: Scaling, values: np.ndarray, axes: np.ndarray, errors: np.ndarray) -> bool:
    """Whether each error is within the tolerance, or within what the rounding of the scores allows any method."""
    noise = _noise(scaling, axes)
    allowed = tolerance(scaling.eps) * values + np.sqrt(noise) * np.sqrt(values) / 2 + noise
    # Axes of no variance turn among themselves in each pass, so theirs need only stay under the zero level.
    zero_level = noise * (householder_error(0) ** 2 / scores_noise(axes.shape[1]))
    return bool(((errors <= allowed) | ((values <= zero_level) & (errors <= 2 * zero_level))).all())


def zeros_may_swamp(scaling: Scaling, least: float, zeroed_axes: np.ndarray) -> bool:
    """Whether the rounding along the zeroed axes may have spoilt the `least` variance, or taken a real one with it."""
    if len(zeroed_axes) > 1:
        least = min(least, _BLENDED_SHARE * scaling.variance[scaling.variance > 0].min())
    return rounding_may_swamp(scaling, zeroed_axes, least)


def may_hold_leaks(values: np.ndarray) -> np.ndarray:
    """The places of the variances whose axes may be spoilt by an angle of about eps."""
    return np.flatnonzero(values < LEAK_RANGE * values[0])


def need_exact_scores(scaling: Scaling, values: np.ndarray, axes: np.ndarray) -> bool:
    """Whether one ulp of the columns could move one of these nonzero variances by more than is promised.

    Data of full rank is promised only what such a change allows. Singular data is promised more, since wide columns
    that cancel along an axis need not make its condition number large.
    """
    if len(values) == len(scaling.variance) - scaling.constant_count:
        return False
    return bool((_noise(scaling, axes) > (tolerance(scaling.eps) / 2) ** 2 * values).any())


def coupling_shifts(couplings: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The most that an entry off the diagonal moves either of two variances that are this far apart."""
    gaps = np.maximum(np.abs(gaps), np.abs(couplings))
    return np.divide(couplings * couplings, gaps, out=np.zeros_like(gaps), where=gaps > 0)


def leak_errors(
    scaling: Scaling, values: np.ndarray, measured: np.ndarray, couplings: np.ndarray, subtracted: np.ndarray
) -> np.ndarray:
    """Of `measured` variances that have these couplings to the `values`, once some of their leaks are subtracted."""
    shifts = coupling_shifts(couplings, values - measured[:, None])
    # A leak is known only as well as the variance that it came from.
    left = measured[:, None] + tolerance(scaling.eps) * values
    shifts *= np.divide(left, values, out=np.ones_like(shifts), where=subtracted)
    return np.asarray(shifts.sum(axis=1) + _CANCELLED_ULPS * _EPS * measured)


def are_repaired(
    scaling: Scaling, values: np.ndarray, axes: np.ndarray, errors: np.ndarray, least_other: float
) -> bool:
    """As `are_resolved`, but the last variances need only be under the rounding of the input, which zeroes them."""
    floors = np.minimum(np.einsum("ij,ij,j->i", axes, axes, scaling.floor), least_other)
    real = ~np.logical_and.accumulate((values + errors <= floors)[::-1])[::-1]
    return are_resolved(scaling, values[real], axes[real], errors[real])
