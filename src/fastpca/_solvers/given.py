"""The route for a covariance matrix that the user already has."""

from __future__ import annotations

import numpy as np

from fastpca._core.eigen import eigenpairs
from fastpca._core.spectrum import settle
from fastpca._core.tally import Scaling, Tally
from fastpca._solvers.counting import conclude, most_components
from fastpca._solvers.problem import Settings, Solution

_NOISE_SKEW = 4
_ROUNDING_ULPS = 32  # of each given entry, relative to sqrt(C_ii * C_jj)


def _scaled_eigenvalues(matrix: np.ndarray, rounding: float) -> np.ndarray:
    """Of the matrix scaled to unit diagonal, so that units do not matter. Raises if one is clearly negative."""
    spreads = np.sqrt(np.abs(matrix.diagonal()))
    spreads[spreads == 0] = spreads.max() or 1
    d = len(matrix)
    with np.errstate(over="ignore"):
        scaled = (matrix / np.outer(spreads, spreads)).clip(-2, 2)
    values = eigenpairs(scaled, d, 1.0, False, False)[0]
    if values[-1] < -rounding * d:
        smallest = eigenpairs(matrix, d, 1.0, False, False)[0][-1]
        raise ValueError(f"C is not a covariance matrix: it has the negative eigenvalue {smallest:.6g}")
    return values


def solve(
    matrix: np.ndarray, single: bool, mean: np.ndarray | None, n_samples: float | None, settings: Settings
) -> Solution:
    """`matrix` is a checked float64 copy."""
    d = len(matrix)
    tally = Tally.empty(d)
    tally.product_error = _ROUNDING_ULPS * float(np.finfo(np.float32 if single else np.float64).eps)
    if single:
        tally.product_error /= 16  # its entries were most likely rounded once, from float64
    scaled = _scaled_eigenvalues(matrix, 16 * tally.product_error)
    # Rounding moves zero eigenvalues both ways, so the negative ones show how large the positive ones may be.
    noise = max(tally.product_error * d**0.5, -_NOISE_SKEW * scaled[-1])
    rank = np.count_nonzero(scaled > noise) + (not settings.center)
    if n_samples is None:
        if settings.n_components == "mle":
            raise ValueError('n_components="mle" needs n_samples')
        tally.weight = divisor = 1.0
    else:
        tally.weight = n_samples
        divisor = tally.divisor(settings.ddof, False)
    tally.scale[:] = np.ldexp(1.0, -(np.frexp(matrix.diagonal())[1] // 2))
    tally.scatter[:] = matrix * tally.scale * tally.scale[:, None] * divisor
    if mean is not None:
        tally.anchor[:] = mean

    scaling = Scaling(tally, divisor, single, settings.center, settings.standardize)
    most = most_components(settings, n_samples or d, d)
    values, axes, error = eigenpairs(scaling.matrix(), d, scaling.eps)
    widths = np.einsum("ij,ij,j->i", axes, axes, scaling.variance)
    clearest_first = np.argsort(-np.divide(values, widths, out=np.zeros(d), where=widths > 0), kind="stable")
    values[clearest_first[rank:]] = 0
    settle(scaling, values, axes, noise, error)
    return conclude(settings, scaling, values, axes, most, "covariance", d)
