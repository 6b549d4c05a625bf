"""The error constants of docs/numerics.md, beside the errors that are measured on data chosen to make them large."""

from fractions import Fraction

import numpy as np
import pytest

import realistic
from fastpca import PCA
from fastpca._accuracy.native import scores_noise
from fastpca._linalg import blocks
from fastpca._linalg.exact_scores import exact_scores
from fastpca._linalg.moments.native import Scaling, triangular_moments
from fixed_point import truth
from oracle import EPS
from routes import both_precisions


def test_the_error_of_a_scatter_entry():
    worst = 0
    for seed in range(40):
        X = realistic.table(seed, (int(30 * 1.15**seed), 6), np.float64).X
        moments, factor = blocks.accumulate(X, None), truth(X).factor
        exact = factor.T @ factor
        lengths = np.sqrt(exact.diagonal()) + 1e-300
        errors = (moments.covariance(len(X) - 1, False) - exact) / lengths / lengths[:, None]
        worst = max(worst, np.abs(errors).max() / moments.product_error)
    assert 0.02 < worst < 1.5


@pytest.mark.parametrize(("n", "d", "batches"), [(30, 3, 1), (200_000, 5, 1), (900, 150, 3), (3000, 4, 3000)])
def test_what_a_triangular_factor_leaves_of_a_dependent_column(n, d, batches, rng):
    parts = np.resize(rng.integers(0, 1000, (97 * d, d - 1)), (n, d - 1)).astype(float)
    moments, *others = (triangular_moments(rows, None) for rows in np.array_split(np.c_[parts, parts.sum(1)], batches))
    for other in others:
        moments.merge(other, 0, True)
    assert moments.triangle[-1, -1] < moments.factor_error / 2 * np.linalg.norm(moments.triangle[:, -1])


@pytest.mark.parametrize("d", [3, 40, 600])
def test_the_rounding_of_scores(d, rng):
    X, axes = rng.standard_normal((300, d)) + 3, np.linalg.qr(rng.standard_normal((d, 3)))[0].T.copy()
    scaling = Scaling(blocks.accumulate(X, None), 299, False, True, False)
    errors = blocks.scores(X, scaling.centering, axes) - exact_scores(X, scaling.centering, axes)
    assert (errors.var(axis=0) < scores_noise(d) / 4 * (axes**2 @ scaling.variance)).all()


@pytest.mark.parametrize("offset", [0, 1e3, 1e12])
def test_exact_scores_keep_their_digits_where_columns_cancel(offset, rng):
    wide = 1e9 * rng.standard_normal(20) + offset
    X, axis = np.c_[wide, wide + rng.standard_normal(20)], np.array([[0.7, -0.7 - 3e-16]])
    mean = X.mean(axis=0)
    exact = [sum((Fraction(x) - Fraction(m)) * Fraction(v) for x, m, v in zip(row, mean, axis[0])) for row in X]
    assert np.abs(exact_scores(X, (mean, None, None), axis)[:, 0] - np.array(exact, float)).max() < 1e-5 * EPS * 1e9


@both_precisions
@pytest.mark.parametrize("mean", [0, 1000])
def test_the_floor_of_the_input_lies_between_one_rounding_and_a_few_ulps(dtype, mean, rng):
    a, b = rng.standard_normal((2, 2000))
    ulp = np.spacing(dtype(max(mean, 1)))
    assert PCA().fit(np.c_[a + mean, 1.1 * (a + mean)].astype(dtype)).rank_ == 1
    signal = 4 if mean else 6 if dtype == np.float32 else 30  # Near zero, float64 scores are coarser than the input.
    assert PCA().fit(np.c_[a + mean, a + mean + signal * ulp * b].astype(dtype)).rank_ == 2
