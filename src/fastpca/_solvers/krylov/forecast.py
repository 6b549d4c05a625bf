"""Guesses at the work that a Krylov run has left, from the leading variances. All are shares of the total."""

from __future__ import annotations

from math import acosh, inf, log

import numpy as np

from fastpca._solvers.krylov.lanczos import BLOCK_WIDTH

_EARLY = 10  # passes
_EXPONENTS = np.arange(0.01, 7, 0.05)  # never exactly 1, where the integral below is a logarithm


def _tail(leading: np.ndarray, count: int, exponent: float | np.ndarray) -> np.ndarray:
    """The sum of the variances after the leading ones, up to number `count`, if they fall off as a power law."""
    known = len(leading)
    return np.asarray(known * leading[-1] * (1 - (known / count) ** (exponent - 1)) / (exponent - 1))


def _exponent(leading: np.ndarray, most: int) -> float:
    """Of the power law that goes on from the leading variances, and makes `most` of them add up to the total."""
    return float(_EXPONENTS[np.abs(leading.sum() + _tail(leading, most, _EXPONENTS) - 1).argmin()])


def share_of(count: int, leading: np.ndarray, most: int) -> float:
    """The share of the first `count` of `most` variances."""
    if count <= len(leading) or count >= most or leading[-1] <= 0:
        return float(leading[:count].sum()) if count <= len(leading) else 1.0
    exponent = _exponent(leading, most)
    return float(leading.sum() + (1 - leading.sum()) * _tail(leading, count, exponent) / _tail(leading, most, exponent))


def passes_left(
    leading: np.ndarray, settled: np.ndarray, beyond: float, most: int, shortfall: float, done: float
) -> float:
    """By the Chebyshev bound on the gap between the last `leading` variance and the one a block later.

    `beyond` is the Ritz value in that place, and `settled` the values that are about right already. `shortfall` is the
    factor by which the residuals must still fall.
    """
    rate = _rate(leading[-1], beyond)
    # In a smooth spectrum, rate * done is over 1. Ritz values that are much closer lie in an isolated cluster, which
    # converges as soon as all its members have appeared.
    if rate * done < 0.5:
        return done
    if done < _EARLY and len(leading) + BLOCK_WIDTH < most:
        # The first Ritz values are far apart in any spectrum, but the total already shows whether it is flat.
        decay = (1 + BLOCK_WIDTH / len(leading)) ** _exponent(settled, most)
        rate = min(rate, _rate(decay, 1))
    return log(shortfall) / rate


def _rate(value: float, beyond: float) -> float:
    return acosh(max(2 * value / beyond - 1, 1)) if beyond > 0 else inf
