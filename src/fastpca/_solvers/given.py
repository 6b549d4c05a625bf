"""The route for a covariance matrix that the user already has."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from fastpca._core.affine import as_mean
from fastpca._core.eigen import eigenpairs, symmetric_copy
from fastpca._core.errors import check_finite
from fastpca._core.given import given_tally, unit_diagonal
from fastpca._core.spectrum import rest_is_resolved, settle
from fastpca._core.tables import as_array, is_single
from fastpca._core.tally import Scaling
from fastpca._solvers.counting import conclude, most_components
from fastpca._solvers.covariance import live_eigenpairs
from fastpca._solvers.problem import EPS, Settings, Solution
from fastpca._sources import names_of, read_whole, unframed

_NOISE_SKEW = 4
_ROUNDING_ULPS = 32  # of each given entry, relative to sqrt(C_ii * C_jj)
_SINGLE_ROUNDING = 2 * float(np.finfo(np.float32).eps)  # its entries were most likely rounded once, from float64
_CHOLESKY_ORDER = 24  # from here a factorisation is quicker than the eigenvalues


def _is_definite(matrix: np.ndarray) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def _rank_and_noise(matrix: np.ndarray, rounding: float, shared_rounding: float) -> tuple[int, float]:
    """Of the matrix scaled to unit diagonal, so that units do not matter. Raises if it is clearly indefinite."""
    d = len(matrix)
    noise = rounding * d**0.5
    if d >= _CHOLESKY_ORDER and _is_definite(unit_diagonal(matrix, 2 * noise + d * EPS)):
        return d, noise
    values = eigenpairs(unit_diagonal(matrix, 0), d, 1.0, False, False)[0]
    least = float(values[-1])
    if least > noise:
        return d, noise
    if least < -16 * rounding * d:
        smallest = eigenpairs(matrix, d, 1.0, False, False)[0][-1]
        raise ValueError(f"C is not a covariance matrix: it has the negative eigenvalue {smallest:.6g}")
    # Rounding moves zero eigenvalues both ways, so the negative ones show how large the positive ones may be.
    # Equal entries round alike, so the errors of columns that move together add up as the columns do.
    noise = max(noise, -_NOISE_SKEW * least, shared_rounding * float(values[0]))
    return int(np.count_nonzero(values > noise)), noise


def _settled_pairs(scaling: Scaling, count: int, rank: int, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """Just `count` eigenpairs if no variance is zero and the others' sum is resolved, and otherwise all."""
    matrix = scaling.matrix()
    d = len(matrix)
    if count < d and rank == d + (not scaling.center):
        values, axes, error = eigenpairs(matrix, count, scaling.eps)
        if settle(scaling, values, axes, noise, error) == count:
            if rest_is_resolved(scaling, values, count, _ROUNDING_ULPS * EPS):
                return values, axes
    values, axes, error = live_eigenpairs(scaling, matrix, d)
    if rank < d:
        widths = np.einsum("ij,ij,j->i", axes, axes, scaling.variance)
        clarity = np.divide(values - error, widths, out=np.zeros(d), where=widths > 0)
        values[np.argsort(-clarity, kind="stable")[rank:]] = 0
    settle(scaling, values, axes, noise, error)
    return values, axes


def _checked_mean(mean: Any, d: int, names: tuple[Any, ...] | None) -> np.ndarray:
    center = cast(np.ndarray, as_mean(unframed(mean, "mean", names)))
    if center.shape != (d,):
        raise ValueError(f"mean has shape {center.shape}, but C has {d} columns")
    if not np.isfinite(center).all():
        check_finite(center, "mean")
    return center


def solve(C: Any, mean: Any, n_samples: float | None, settings: Settings) -> tuple[Solution, tuple[Any, ...] | None]:
    """From the arguments of `fit_covariance`: the solution, and the names of the columns."""
    names = None
    if type(C) is not np.ndarray:
        names, C = names_of(C), read_whole(C, "C")
    given = as_array(C, "C")
    if given.ndim != 2 or given.shape[0] != given.shape[1] or not given.size:
        raise ValueError(f"C must be a square matrix, but has shape {given.shape}")
    d, single = len(given), is_single(given)
    center = None if mean is None else _checked_mean(mean, d, names)
    if n_samples is None and settings.n_components == "mle":
        raise ValueError('n_components="mle" needs n_samples')
    if n_samples is not None and not 0 < as_array(n_samples, "n_samples") < np.inf:
        raise ValueError(f"n_samples must be positive and finite, not {n_samples}")

    matrix = symmetric_copy(given, "C")
    rounding = _SINGLE_ROUNDING if single else _ROUNDING_ULPS * EPS
    rank, noise = _rank_and_noise(matrix, rounding, _SINGLE_ROUNDING / 4 if single else rounding)
    tally, divisor = given_tally(matrix, center, n_samples, settings.ddof, rounding)
    scaling = Scaling(tally, divisor, single, settings.center, settings.standardize)
    most = most_components(settings, n_samples or d, d)
    count = most if type(settings.n_components) is int else d
    values, axes = _settled_pairs(scaling, count, rank + (not settings.center), noise)
    return conclude(settings, scaling, values, axes, most, "covariance", d), names
