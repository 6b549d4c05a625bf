"""Ordinary tables on which a careless rule for zero variances, or a plain scatter, gives wrong answers."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpca import PCA, Moments, rolling_pca
from fixed_point import truth
from routes import both_precisions, every_model, every_route, solve


def assert_whitened(model, X):
    variances = model.transform(X).astype(float).var(axis=0, ddof=1)
    assert model.rank_ == np.count_nonzero(model.explained_variance_)
    assert_allclose(variances, np.arange(len(variances)) < model.rank_, rtol=2e-3)
    assert_allclose(model.hotelling_t2(X).sum() / (len(X) - 1), model.rank_, rtol=2e-3)


@every_route
@pytest.mark.parametrize("side", [3, 5])
@pytest.mark.parametrize("bumps", [0.02, 0])
def test_a_coarse_grid_in_map_coordinates_keeps_its_normal(route, side, bumps, rng):
    east, north = np.mgrid[:side, :side].reshape(2, -1) * 0.5
    X = np.c_[5e5 + east, 5e6 + north, 100 + bumps * rng.standard_normal(side**2)].astype(np.float32)
    variances, axes, _ = solve(route, X)
    assert axes[2, 2] > 0.99
    if bumps:
        assert_allclose(variances, truth(X).variances, rtol=1e-4)


@every_route
@pytest.mark.parametrize(
    "column", [1e7 + np.arange(10), -122.4 + np.linspace(-4e-5, 4e-5, 50)], ids=["ids", "longitude"]
)
def test_one_coarse_column_keeps_its_variance(route, column):
    X = column.astype(np.float32)[:, None]
    assert_allclose(solve(route, X)[0], X.astype(float).var(ddof=1), rtol=1e-4)


@every_route
@pytest.mark.parametrize(("dtype", "unit"), [(np.float64, 1), (np.float64, 1e3), (np.float32, 1e3), (np.float32, 1e9)])
def test_a_repeated_timestamp_takes_no_other_variance_with_it(route, dtype, unit, rng):
    t = (1.7e18 + 3e16 * rng.random(1000)) / unit
    X = np.c_[t, t, rng.standard_normal((1000, 3))].astype(dtype)
    assert_allclose(solve(route, X)[0], [*truth(X).variances, 0], rtol=1e-4 if dtype == np.float32 else 1e-9)


@every_model
@both_precisions
def test_dead_columns_whiten_to_one_or_zero(fit, dtype, rng):
    X = rng.standard_normal((200, 12)) @ rng.standard_normal((12, 12))
    X[:, [3, 7]] *= 1e-33
    X = X.astype(dtype)
    model = fit(X, whiten=True)
    assert model.rank_ == (10 if dtype == np.float32 else 12)
    assert_whitened(model, X)


@every_model
def test_a_rounded_copy_of_a_wide_column_whitens_in_float32(fit, rng, tmp_path):
    metres = 1e7 * rng.random(300)
    X = np.c_[metres, metres * 3.28084, 1e-3 * rng.standard_normal((300, 2))].astype(np.float32)
    model = fit(X, whiten=True)
    assert model.rank_ == 4
    assert_whitened(model, X)
    model.save(tmp_path / "model")
    assert_array_equal(PCA.load(tmp_path / "model").transform(X), model.transform(X))


@both_precisions
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_rounding_that_a_row_shares_is_not_rank(dtype, order, method, rng):
    parts = np.asarray(rng.random((3000, 100)), dtype, order)
    X = parts / parts.sum(axis=1, keepdims=True)
    model = getattr(PCA(whiten=True), method)(X)
    assert model.rank_ == 99
    assert_whitened(model, X)


@every_route
@pytest.mark.parametrize("decades", [3, 5, 7])
def test_parts_and_their_remainder_in_mixed_units(route, decades, rng):
    parts = (rng.random((120, 24)) * np.logspace(0.5, 0.5 + decades, 24)).round()
    X = np.c_[parts, 1e9 - parts.sum(axis=1)]
    one_pass = route.split("-")[0] in ("partial_fit", "merge", "batch", "local", "rolling")
    assert_allclose(solve(route, X)[0], [*truth(X).variances, 0], rtol=1e-6 if one_pass else 1e-9)


@every_model
def test_one_hot_rows_with_weights_over_twelve_decades(fit, rng):
    levels = rng.integers(0, 11, 200)
    X, weights = np.eye(11)[levels], 16.0**levels
    assert_allclose(fit(X, weights=weights).explained_variance_, [*truth(X, weights).variances, 0], rtol=1e-6)


def near_copies(rng, n):
    a, b, c = rng.standard_normal((3, n))
    return np.c_[a, a + 1e-7 * b, c, c] + 50


@pytest.mark.parametrize("size", [1, 7, 500])
def test_a_stream_that_turns_collinear_and_back(size, rng):
    X = np.vstack([1e-7 * rng.standard_normal((500, 4)) + 50, near_copies(rng, 500), rng.standard_normal((1500, 4))])
    model = PCA()
    for start in range(0, len(X), size):
        model.partial_fit(X[start : start + size])
        if (start + size) % 500 < size:
            assert_allclose(model.explained_variance_, truth(X[: start + size]).variances, rtol=1e-6)


def test_a_collinear_fit_goes_on_with_what_it_refined(rng):
    X = near_copies(rng, 600)
    model = PCA().fit(X[:500]).partial_fit(X[500:])
    assert_allclose(model.explained_variance_, [*truth(X).variances, 0], rtol=1e-6)


def test_collinear_moments_keep_their_accuracy_in_copies_and_files(rng, tmp_path):
    X = near_copies(rng, 600)
    moments = Moments().update(X[:500])
    moments.save(tmp_path / "moments")
    for other in Moments.load(tmp_path / "moments"), pickle.loads(pickle.dumps(moments)), copy.copy(moments):
        other.update(X[500:])
        assert_allclose(PCA().fit_moments(other).explained_variance_, [*truth(X).variances, 0], rtol=1e-6)
        assert_allclose(other.covariance(), np.cov(X.T), atol=1e-14)


def test_collinear_rows_with_exponential_weights(rng):
    X = near_copies(rng, 12)
    weights = 4.0 ** np.arange(12)
    divisor = weights.sum() - (weights**2).sum() / weights.sum()
    expected = [*truth(X, weights).variances * (weights.sum() - 1) / divisor, 0]
    assert_allclose(rolling_pca(X, halflife=0.5).explained_variance[-1], expected, rtol=1e-6)
    moments = Moments(halflife=0.5).update(X[:5]).update(X[5:])
    assert_allclose(PCA().fit_moments(moments).explained_variance_, expected, rtol=1e-6)


@pytest.mark.parametrize("step", [1, 3])
def test_only_some_windows_are_collinear(step, rng):
    X = np.vstack([rng.standard_normal((40, 4)), near_copies(rng, 40), rng.standard_normal((40, 4))])
    for i, variances in enumerate(rolling_pca(X, window=15, step=step).explained_variance):
        expected = truth(X[i * step :][:15]).variances
        assert_allclose(variances, np.pad(expected, (0, 4 - len(expected))), rtol=1e-6)
