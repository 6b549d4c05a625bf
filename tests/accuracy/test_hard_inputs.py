"""Tables that break PCA libraries, on every route."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import fastpca
import oracle
from fastpca import PCA, Moments
from routes import AXES, C_VARIANCES, FITS, MODELS, B, C, both_precisions, every_fit, every_model, every_route, solve

SHIFTED = {
    "float32+1e4": (C + 1e4).astype("f4"),
    "1.7e9": C + 1.7e9,
    "1e12": C + 1e12,
    "int32": C.astype("i4") + (2**31 - 3),
    "int64": C.astype("i8") + 2**62,
    "uint64": (C + 2).astype("u8") + np.uint64(2**64 - 5),
}
EXTREME = {
    "1e-150": C * 1e-150,
    "1e153": C * 1e153,
    "float32-1e-25": (C * 1e-25).astype("f4"),
    "float32-1e18": (C * 1e18).astype("f4"),
}
shifted = pytest.mark.parametrize("X", SHIFTED.values(), ids=SHIFTED)
extreme = pytest.mark.parametrize("X", EXTREME.values(), ids=EXTREME)


def close(found, expected):
    limit = 1e-6 if found.dtype == np.float32 else 1e-13
    assert_allclose(found, expected, rtol=limit, atol=limit)


@shifted
@every_route
def test_large_mean(route, X):
    variances, axes, _ = solve(route, X)
    close(variances, C_VARIANCES)
    close(axes, AXES)


@shifted
def test_covariance_at_a_large_mean(X):
    for table in X, sparse.csr_array(X), np.stack([X] * 7):
        close(fastpca.covariance(table).reshape(-1, 2, 2)[-1], np.cov(C.T))
        close(fastpca.correlation(table).reshape(-1, 2, 2)[-1], np.corrcoef(C.T))


@shifted
@every_model
def test_scores_at_a_large_mean(fit, X):
    model = fit(X)
    close(model.transform(X), C @ AXES.T)
    close(model.transform(sparse.csr_array(X)), C @ AXES.T)


@every_model
def test_projecting_when_the_mean_is_no_float32(fit, rng):
    X = (1e5 + rng.standard_normal((200, 5)) * [5, 4, 3, 2, 1]).astype("f4")
    model = fit(X)
    expected = oracle.centred(X) @ model.components_.T
    assert_allclose(model.transform(X), expected, atol=1e-5)
    assert_allclose(fastpca.project(X, model.components_, model.mean_), expected, atol=1e-5)


@pytest.mark.parametrize("route", [route for route in MODELS if "gram" not in route])
def test_long_float32_sums(route):
    model = MODELS[route](np.full((10**6, 2), 100, "f4"))
    assert_array_equal(model.mean_, 100)
    assert_array_equal(model.explained_variance_, 0)


@every_route
@pytest.mark.parametrize("kind", ["first row", "first block", "ramp"])
def test_outliers_and_drift(route, kind, rng):
    X = rng.standard_normal((300, 4)) * [4, 3, 2, 1]
    X[: {"first row": 1, "first block": 64, "ramp": 0}[kind]] += 1e8
    if kind == "ramp":
        X += np.linspace(0, 1e6, len(X))[:, None]
    oracle.assert_promise(*solve(route, X)[:2], oracle.by_svd(X), one_pass=route not in FITS)


@every_route
@pytest.mark.parametrize("d", [3, 8, 31, 200])
def test_mixed_units(route, d, rng):
    X = (1 + oracle.with_spectrum(np.linspace(3, 1, d), d + 40)) * rng.permutation(np.geomspace(1e-8, 1e8, d))
    assert_allclose(solve(route, X)[0], oracle.by_svd(X).variances, rtol=1e-9)


@every_route
def test_nearly_collinear(route):
    X = oracle.with_spectrum(np.geomspace(1, 1e-9, 8), 100)
    oracle.assert_promise(*solve(route, X)[:2], oracle.exactly(X), one_pass=route not in FITS)


@extreme
@every_route
def test_tiny_and_huge_values(route, X):
    _, axes, shares = solve(route, X)
    close(axes, AXES)
    close(shares, [0.8, 0.2])


@extreme
@every_model
@pytest.mark.parametrize("standardize", [False, True])
def test_whitening_tiny_and_huge_values(fit, X, standardize):
    model = fit(X, whiten=True, standardize=standardize)
    scores = model.transform(X)
    close(scores.var(axis=0, ddof=1), 1)
    assert_allclose(model.inverse_transform(scores), X, rtol=1e-5)
    close(model.hotelling_t2(X), 78 / 40)


@every_route
def test_variances_that_cannot_be_stored(route):
    with pytest.warns(RuntimeWarning, match="overflow"):
        variances, axes, shares = solve(route, C * 1e200)
    assert_array_equal(variances, np.inf)
    close(axes, AXES)
    close(shares, [0.8, 0.2])


@every_fit
def test_singular_values_outlast_the_variances(fit):
    with pytest.warns(RuntimeWarning, match="overflow"):
        model = fit(C * 1e200)
    close(model.singular_values_ / 1e200, np.sqrt([160, 40]))


@every_model
@both_precisions
@pytest.mark.parametrize("random", [False, True])
def test_dependent_column_whitens_to_zero(fit, dtype, random, rng):
    pair = (1000 + rng.standard_normal((60, 2)) if random else C).astype(dtype)
    X = np.c_[pair, pair.sum(axis=1)]
    model = fit(X, whiten=True)
    assert model.rank_ == 2
    assert model.explained_variance_[2] == 0
    assert_array_equal(model.transform(np.r_[X, rng.standard_normal((5, 3))])[:, 2], 0)


@every_model
@pytest.mark.parametrize("rounded", [False, True])
def test_constant_column_standardised(fit, rounded, rng):
    a = rng.random(40)
    model = fit(np.c_[C, (a + 0.3) - a if rounded else np.full(40, 0.1)], standardize=True)
    close(model.explained_variance_, [1.6, 0.4, 0])
    assert model.explained_variance_[2] == 0
    assert model.scale_[2] == 1


@every_route
@pytest.mark.parametrize("value", [0, 1, 0.1])
def test_all_constant(route, value):
    variances, axes, shares = solve(route, np.full((5, 3), value))
    assert_array_equal(variances, [0, 0, 0])
    assert_array_equal(shares, [0, 0, 0])
    oracle.assert_orthonormal(axes)


@every_model
def test_noise_is_spread_over_all_other_directions(fit):
    assert fit(np.c_[B, np.zeros((4, 8))], 1).noise_variance_ == pytest.approx(4 / 3 / 9, rel=1e-12)


@every_fit
def test_one_row_is_refused(fit):
    with pytest.raises(ValueError, match="too few rows"):
        fit(B[:1])


def test_a_stream_accepts_single_rows():
    model = PCA()
    for row in B:
        model.partial_fit(row[None])
    close(model.explained_variance_, [16 / 3, 4 / 3])


@every_model
@both_precisions
def test_tied_loadings_keep_their_signs(fit, dtype, rng):
    for _ in range(10):
        X = (rng.standard_normal((30, 2)) @ rng.standard_normal((2, 2))).astype(dtype)
        axes = fit(X, standardize=True).components_
        assert (axes[:, 0] > 0).all()
        assert_allclose(fit(X[::-1], standardize=True).components_, axes, atol=1e-4)


@every_model
def test_whitening_does_not_leak_into_the_covariance(fit):
    close(fit(C, whiten=True).get_covariance(), np.cov(C.T))


@every_model
def test_the_mean_survives_a_round_trip(fit):
    model = fit(C + [10, 0], 1)
    close(model.inverse_transform(model.transform([[10, 0]])), [[10, 0]])


@every_model
@both_precisions
@pytest.mark.parametrize(("share", "count"), [(0.8, 1), (0.8001, 2), (1.0, 2)])
def test_share_on_the_border(fit, dtype, share, count):
    assert fit((B * np.sqrt(1.5)).astype(dtype), share).n_components_ == count
    assert PCA(share).fit_covariance(np.array([[5, 3], [3, 5]], dtype)).n_components_ == count


@every_model
def test_mle_on_ties_and_small_values(fit, rng):
    assert 1 <= fit(np.r_[np.eye(4), -np.eye(4)], "mle").n_components_ <= 3
    X = oracle.with_spectrum([5, 3], 200, 6) + 0.05 * rng.standard_normal((200, 6))
    assert fit(X * 1e-9, "mle").n_components_ == 2


@every_model
def test_weights_count_rows(fit):
    model = fit(B, weights=np.array([1, 1, 9, 9]))
    close(model.components_, AXES[::-1])
    close(model.explained_variance_, [36 / 19, 16 / 19])


@every_model
def test_weights_that_sum_to_one(fit):
    with pytest.raises(ValueError, match="ddof=0"):
        _ = fit(C[:20], weights=np.full(20, 0.05)).components_
    close(fit(C[:20], weights=np.full(20, 0.05), ddof=0).explained_variance_, [4, 1])


@every_model
def test_diagnostics(fit):
    model = fit(B, 1)
    close(model.hotelling_t2([[3, 1]]), [1.5])
    close(model.reconstruction_error([[3, 1]]), [2])


@every_model
def test_likelihood_of_a_singular_model(fit):
    X = np.c_[B, np.zeros(4)]
    expected = stats.multivariate_normal(cov=np.cov(X.T), allow_singular=True).logpdf([3, 1, 0])
    assert expected == pytest.approx(-4.3187, abs=1e-4)
    close(fit(X).score_samples([[3, 1, 0], [3, 1, 1]]), [expected, -np.inf])


@every_route
@pytest.mark.parametrize("normal", [[1, 0, 0], [0, 1, 0], [0, 0, 1], [2 / 3, -1 / 3, 2 / 3]])
def test_flat_patch_far_away(route, normal, rng):
    points = rng.uniform(-1, 1, (30, 3))
    points -= np.outer(points @ normal, normal)
    assert abs(solve(route, (points + 4096).astype("f4"))[1][2] @ normal) > 1 - 1e-6


def test_row_order_in_a_stream():
    model = PCA(1).partial_fit([[3, 0], [-3, 0]])
    for _ in range(20):
        assert model.partial_fit([[0, 2], [0, -2]]).n_components_ == 1
    close(model.components_, [[0, 1]])
    close(model.explained_variance_, [160 / 41])


@every_model
def test_flat_spectrum(fit, rng):
    X = rng.standard_normal((501, 60))
    oracle.assert_model(fit(X, 5), oracle.by_svd(X))


@pytest.mark.parametrize("solver", oracle.SOLVERS)
def test_fit_transform_is_fit_then_transform(solver, rng):
    X = rng.standard_normal((501, 60))
    assert_array_equal(PCA(5, solver=solver).fit_transform(X), PCA(5, solver=solver).fit(X).transform(X))


def test_counts_past_32_bits():
    first, second = (Moments().update(X, sample_weight=np.full(4, 2**31)) for X in (B, B + [2, 0]))
    assert first.merge(second).count == 2**34
    close(first.covariance(ddof=0), [[3.5, 1.5], [1.5, 2.5]])


@pytest.mark.parametrize("solver", oracle.SOLVERS)
def test_sparse_equals_dense(solver):
    model = PCA(1, solver=solver)
    close(model.fit(sparse.csr_array(np.c_[C + 1e9, np.zeros(40)])).explained_variance_, [160 / 39])
    split = sparse.csr_array(([1.5, 2, 0.5, -2, -2, 1, -1, -1, 1], [0, 1, 0, 0, 1, 0, 1, 0, 1], [0, 3, 5, 7, 9]))
    close(model.fit(split).explained_variance_ratio_, [0.8])
