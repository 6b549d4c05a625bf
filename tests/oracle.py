"""Reference answers from SciPy and from exact arithmetic, and the bounds that docs/accuracy.md promises."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.testing import assert_array_less
from scipy import linalg

EPS = float(np.finfo(np.float64).eps)
DIGITS = 90
SOLVERS = ["auto", "covariance", "gram", "krylov", "svd"]


def eps(dtype):
    return float(np.finfo(dtype).eps)


def tolerance(dtype):
    return 1e-4 if dtype == np.float32 else 1e-9


def with_spectrum(deviations, n, d=None, seed=0):
    """n centred rows with these standard deviations along random axes."""
    rng, rank = np.random.default_rng(seed), len(deviations)
    scores = rng.standard_normal((n, rank))
    left = np.linalg.qr(scores - scores.mean(axis=0))[0]
    return (left * deviations * np.sqrt(n - 1)) @ np.linalg.qr(rng.standard_normal((d or rank, rank)))[0].T


def centred(X, weights=None):
    """In float64. The second subtraction removes what rounding left of a large mean."""
    rows = np.asarray(X, np.float64)
    for _ in range(2):
        rows = rows - np.average(rows, axis=0, weights=weights)
    return rows


def singular_values(matrix):
    """By LAPACK's Jacobi SVD, which keeps the small ones however the columns are scaled."""
    tall = matrix if len(matrix) >= matrix.shape[1] else matrix.T
    values, _, _, scales, _, info = linalg.lapack.dgejsv(tall, joba=2, jobu=3, jobv=3, jobr=0, jobp=1)
    assert info == 0
    return values * (scales[0] / scales[1])


class Reference(NamedTuple):
    variances: np.ndarray  # descending, without those that the shape forces to be zero
    rows: np.ndarray  # rows.T @ rows is the covariance

    @property
    def covariance(self):
        return self.rows.T @ self.rows

    @property
    def kappa(self):
        lengths = np.linalg.norm(self.rows, axis=0)
        even = linalg.svdvals(self.rows[:, lengths > 0] / lengths[lengths > 0])[: len(self.variances)]
        with np.errstate(divide="ignore"):
            return np.minimum(np.sqrt(self.variances[0] / self.variances), even[0] / even[-1])

    def fit_bound(self, dtype):
        return np.maximum(tolerance(dtype), 10 * eps(dtype) * self.kappa)

    def one_pass_bound(self, dtype):
        return np.maximum(tolerance(dtype), 100 * EPS * self.kappa**2)


def by_svd(X, weights=None, *, standardize=False, center=True, ddof=1):
    if weights is not None:
        X, weights = X[weights > 0], weights[weights > 0].astype(np.float64)
    rows = centred(X, weights) if center else np.asarray(X, np.float64)
    counts = np.ones(len(rows)) if weights is None else weights
    rows = rows * np.sqrt(counts / (counts.sum() - ddof))[:, None]
    if standardize:
        lengths = np.linalg.norm(rows, axis=0)
        rows /= np.where(lengths > 0, lengths, 1)
    return Reference(singular_values(rows)[: len(rows) - center] ** 2, rows)


def exact_eigenvalues(matrix, divisor=1):
    """Descending, of a symmetric matrix of floats or Python integers."""
    import mpmath

    with mpmath.workdps(DIGITS):
        values = mpmath.eigsy(mpmath.matrix(matrix.tolist()) / divisor, eigvals_only=True)
        return np.sort([float(value) for value in values])[::-1]


def exactly(X):
    """The variances of the numbers as stored: their scatter is exact in integers, and mpmath solves it."""
    fractions = [Fraction(value) for value in X.ravel().tolist()]
    n, unit = len(X), max(fraction.denominator for fraction in fractions)
    whole = np.array([int(fraction * unit) for fraction in fractions], dtype=object).reshape(X.shape)
    whole = n * whole - whole.sum(axis=0)
    products = whole.T @ whole if n > X.shape[1] else whole @ whole.T
    variances = exact_eigenvalues(products, (n * unit) ** 2 * (n - 1))[: n - 1]
    return Reference(variances, (whole / (n * unit)).astype(np.float64) / np.sqrt(n - 1))


def assert_within(found, expected, relative_bounds):
    count = min(len(found), len(expected))
    assert_array_less(
        np.abs(found[:count] / expected[:count] - 1), np.broadcast_to(relative_bounds, len(expected))[:count]
    )


def assert_orthonormal(rows):
    wide = rows.astype(np.float64)
    assert np.abs(wide @ wide.T - np.eye(len(rows))).max() <= 50 * rows.shape[1] * eps(rows.dtype)


def assert_promise(variances, axes, reference, one_pass=False):
    """The variances are within their bounds, and the axes are orthonormal and have small residuals."""
    dtype, d = axes.dtype, axes.shape[1]
    bounds = reference.one_pass_bound(dtype) if one_pass else reference.fit_bound(dtype)
    assert_within(variances, reference.variances, bounds)
    assert not variances[len(reference.variances) :].any()
    assert (np.diff(variances) <= 0).all()
    assert_orthonormal(axes)
    wide, values = axes.astype(np.float64), variances.astype(np.float64)
    residuals = np.linalg.norm(wide @ reference.rows.T @ reference.rows - values[:, None] * wide, axis=1)
    assert_array_less(residuals, np.maximum(tolerance(dtype) * values, 50 * d * eps(dtype) * values[0]))


def assert_model(model, reference, one_pass=False):
    assert_promise(model.explained_variance_, model.components_, reference, one_pass)


def assert_eigenpairs(A, values, vectors):
    """LAPACK's own tests."""
    assert_orthonormal(vectors.T)
    matrix, wide = np.asarray(A, np.float64), vectors.astype(np.float64)
    residual = np.linalg.norm(matrix @ wide - wide * values, 1)
    assert residual <= 50 * len(A) * eps(vectors.dtype) * np.linalg.norm(matrix, 1)


def assert_sign_rule(axes):
    sizes = np.abs(axes)
    tied = sizes >= sizes.max(axis=-1, keepdims=True) * (1 - np.sqrt(eps(axes.dtype)))
    assert (np.take_along_axis(axes, tied.argmax(axis=-1)[..., None], axis=-1) > 0).all()
