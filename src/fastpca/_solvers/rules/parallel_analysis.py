"""Horn's parallel analysis: keep the leading variances that exceed the 95th percentile of those of noise.

The noise has independent Gaussian columns with the sample variances of the table's. Its spectrum is drawn without
making a table, so the cost does not grow with the table's longer side.
"""

from __future__ import annotations

from math import sqrt

import numpy as np

from fastpca._linalg.batched.native import solve
from fastpca._linalg.moments.native import dense_gram

_SEED = 0
_LEVEL, _NORMAL_QUANTILE = 0.95, 1.645
_MOST_DRAWS = 1000
_ENOUGH_DRAWS = 100  # for a percentile by rank; with fewer, it is that of a normal law
_FIRST_DRAWS, _FEWEST_DRAWS = 6, 24  # the fewest, where the first leave a doubt
_CLEAR_MARGIN = 10  # deviations of the noise, over the root of the draws; about 6 standard errors of the percentile
_DRAW_WORK, _FREE_WORK = 16, 2e9  # multiply-adds of a draw, over its order cubed; and of a fiftieth of a second
_MANY_COLUMNS = 48  # from here the bidiagonal model is near enough to a correlation matrix
_EQUAL = 1e-4  # variances closer than this count as equal
_BIDIAGONAL_ENTRIES = 1 << 16  # in all the draws; larger matrices vary less, and need fewer
_STACK_ENTRIES = 1 << 20


def count_above_noise(values: np.ndarray, variances: np.ndarray, rows: int) -> int:
    """`values` are the variances along the axes, descending, and `variances` those of the columns that vary.

    `rows` counts the independent ones, so it is one less if the mean was removed.
    """
    total, order = variances.sum(), min(rows, len(variances))
    shares, rng = values[:order] / total, np.random.default_rng(_SEED)
    if order == 1:
        return 0
    if len(variances) >= _MANY_COLUMNS and variances.min() >= (1 - _EQUAL) * variances.max():
        return _count_in_equal_columns(shares, rows, len(variances), rng)
    return _count_in_any_columns(shares, np.sort(variances / total)[::-1], rows, rng)


def _leading(passed: np.ndarray) -> int:
    return len(passed) if passed.all() else int(passed.argmin())


def _count_in_equal_columns(shares: np.ndarray, rows: int, d: int, rng: np.random.Generator) -> int:
    """A Wishart matrix has the eigenvalues of B B' for a bidiagonal B of chi variables (Silverstein, 1985).

    They are never found: the signs of the pivots of B B' - x I count those above x.
    """
    order, long = sorted((rows, d))
    draws = min(max(_BIDIAGONAL_ENTRIES // order, 2 * _ENOUGH_DRAWS), _MOST_DRAWS)
    steps = np.arange(order)[:, None]
    diagonal = rng.chisquare(long - steps, (order, draws))
    below = np.zeros((order, draws))
    below[:-1] = rng.chisquare(order - 1 - steps[:-1], (order - 1, draws))
    trace = diagonal.sum(axis=0) + below.sum(axis=0)
    # The fixed diagonal of a correlation matrix narrows its spectrum. This stretch makes the mean squares equal.
    wishart_spread = order * (rows + d + 1) / (rows * d + 2) - 1
    correlation_spread = order * (rows + d - 1) / (rows * d) - 1
    points = 1 / order + (shares - 1 / order) * sqrt(wishart_spread / correlation_spread)

    count, step = 0, 8
    while count < len(points):
        shift = points[count : count + step, None] * trace
        above, carried = np.zeros(shift.shape, np.int32), -shift
        with np.errstate(all="ignore"):
            for square, next_square in zip(diagonal, below):
                pivot = square + carried
                above += pivot > 0
                carried = next_square * (carried / pivot) - shift
        reached = above > count + np.arange(len(shift))[:, None]  # the noise's eigenvalue of that rank is larger
        passed = _leading(reached.mean(axis=1) <= 1 - _LEVEL)
        count += passed
        if passed < len(shift):
            break
        step = min(2 * step, 64)
    return count


def _triangular_factor(order: int, freedom: float, rng: np.random.Generator) -> np.ndarray:
    """L, such that L L' is a Wishart matrix (Bartlett)."""
    factor = np.zeros((order, order))
    factor[np.tri(order, k=-1, dtype=bool)] = rng.standard_normal(order * (order - 1) // 2)
    np.fill_diagonal(factor, np.sqrt(rng.chisquare(freedom - np.arange(order))))
    return factor


def _with_variances(columns: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return columns * np.sqrt(shares / np.einsum("ij,ij->i", columns, columns))[:, None]


def _noise_matrix(shares: np.ndarray, rows: int, rng: np.random.Generator) -> np.ndarray:
    """The upper triangle of one draw's covariance or Gram matrix. The columns have these `shares`, descending."""
    if len(shares) <= rows:
        return dense_gram(_with_variances(_triangular_factor(len(shares), rows, rng), shares), None)
    # Beyond the widest columns, the others together act like fewer equal ones (Satterthwaite).
    widest = shares[: 2 * rows if len(shares) > 4 * rows else None]
    matrix = dense_gram(_with_variances(rng.standard_normal((len(widest), rows)), widest).T, None)
    if len(others := shares[len(widest) :]):
        freedom = np.sum(others / others[0]) ** 2 / np.sum((others / others[0]) ** 2)
        pooled = dense_gram(_triangular_factor(rows, max(freedom, rows), rng), None)
        matrix += pooled * (others.sum() / pooled.trace())
    return matrix


def _count_in_any_columns(shares: np.ndarray, columns: np.ndarray, rows: int, rng: np.random.Generator) -> int:
    """Each draw costs an eigenproblem, so more are made only while the count is in doubt."""
    order = min(rows, len(columns))
    affordable = (rows * len(columns) * order / 2 + _FREE_WORK) / (_DRAW_WORK * order**3)
    most, wanted = int(min(max(affordable, _FEWEST_DRAWS), _MOST_DRAWS)), _FIRST_DRAWS
    spectra = np.empty((0, len(shares)))
    while True:
        while len(spectra) < wanted:
            size = min(wanted - len(spectra), max(_STACK_ENTRIES // order**2, 1))
            stack = np.array([_noise_matrix(columns, rows, rng) for _ in range(size)])
            spectra = np.vstack([spectra, solve(stack, None, "auto", "U", "raise", False)[:, ::-1][:, : len(shares)]])
        spread = spectra.std(axis=0, ddof=1)
        if wanted >= _ENOUGH_DRAWS:
            limits = np.quantile(spectra, _LEVEL, axis=0)
        else:
            limits = spectra.mean(axis=0) + _NORMAL_QUANTILE * spread
        # One component is always kept, so its own margin matters only if the second passes too.
        margin = _CLEAR_MARGIN / sqrt(wanted) * spread
        if wanted == most or max(_leading(shares > limits + margin), 1) == max(_leading(shares > limits - margin), 1):
            return _leading(shares > limits)
        wanted = min(4 * wanted, most)
