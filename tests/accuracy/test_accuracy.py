"""The promise of docs/accuracy.md, on every route, against exact arithmetic and LAPACK's Jacobi SVD."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastpca
import oracle
from fastpca import PCA
from routes import FITS, MODELS, both_precisions, every_fit, every_route, solve

# Each gives a table from its shape, the decades that it may span, and a generator.
KINDS = {
    "offset": lambda n, d, decades, rng: falling(n, d, 1) + 10.0 ** (decades - 1),
    "collinear": lambda n, d, decades, rng: falling(n, d, decades),
    "gap": lambda n, d, decades, rng: falling(n, d, 0.5) * 10.0**-decades + oracle.with_spectrum([2, 1], n, d, 1),
    "units": lambda n, d, decades, rng: (1 + falling(n, d, 1)) * units(d, decades, rng),
    "collinear in units": lambda n, d, decades, rng: falling(n, d, decades / 2) * units(d, decades, rng),
    "outlier": lambda n, d, decades, rng: falling(n, d, 1) + np.eye(n, 1) * 10.0 ** (decades / 2),
    "mostly zeros": lambda n, d, decades, rng: (falling(n, d, 0) + 1) * (rng.random((n, d)) < np.linspace(0.3, 1, d)),
}


def falling(n, d, decades):
    return oracle.with_spectrum(np.geomspace(1, 10.0**-decades, min(n - 1, d)), n, d)


def units(d, decades, rng):
    return rng.permutation(np.logspace(-decades / 2, decades / 2, d))


def hard_table(kind, shape, dtype):
    return KINDS[kind](*shape, 4 if dtype == np.float32 else 12, np.random.default_rng(1)).astype(dtype)


@cache
def exact_case(kind, shape, dtype):
    X = hard_table(kind, shape, dtype)
    return X, oracle.exactly(X)


@pytest.mark.parametrize("kind", KINDS)
def test_the_svd_reference_agrees_with_exact_arithmetic(kind):
    X, exact = exact_case(kind, (150, 10), np.float64)
    oracle.assert_within(oracle.by_svd(X).variances, exact.variances, 20 * oracle.EPS * exact.kappa)


@every_route
@both_precisions
@pytest.mark.parametrize("kind", KINDS)
def test_tall_tables_against_exact_arithmetic(route, dtype, kind):
    X, exact = exact_case(kind, (150, 10), dtype)
    for k in None, 4:
        oracle.assert_promise(*solve(route, X, k)[:2], exact, one_pass=route not in FITS)


@every_fit
@both_precisions
@pytest.mark.parametrize("kind", KINDS)
def test_wide_tables_against_exact_arithmetic(fit, dtype, kind):
    X, exact = exact_case(kind, (11, 70), dtype)
    for k in None, 4:
        oracle.assert_model(fit(X, k), exact)


@both_precisions
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("shape", "k"), [((40_000, 24), None), ((3000, 130), None), ((90, 4000), None), ((300, 260), 6)]
)
def test_tables_large_enough_for_float32_products_and_threads(kind, dtype, shape, k):
    X = hard_table(kind, shape, dtype)
    reference = oracle.by_svd(X)
    for solver in ["auto"] if k is None else ["covariance", "gram", "krylov"]:
        oracle.assert_model(PCA(k, solver=solver).fit(X), reference)


@pytest.mark.parametrize("decades", [8, 30, 100])
@pytest.mark.parametrize("solver", ["covariance", "gram"])
def test_correlated_columns_across_very_many_decades(solver, decades, rng):
    for rank in [20, 60] * 10:
        X = rng.standard_normal((80, rank)) @ rng.standard_normal((rank, 60)) * units(60, decades, rng)
        expected = oracle.by_svd(X).variances
        for k in None, 0.9:
            model = PCA(k, solver=solver).fit(X)
            count = min(model.n_components_, rank)
            assert_allclose(model.explained_variance_[:count], expected[:count], rtol=1e-7)
            oracle.assert_orthonormal(model.components_)


@pytest.mark.parametrize("route", ["auto", "partial_fit"])
@pytest.mark.parametrize(("spectrum", "scales"), [(0.5, 4), (2, 3), (4, 4), (9, 1), (13, 2), (6, 6)])
def test_many_columns_in_moderately_mixed_units(route, spectrum, scales, rng):
    """Here small variances come from projections rather than from Jacobi."""
    X = falling(400, 90, spectrum) * units(90, scales, rng)
    oracle.assert_promise(*solve(route, X)[:2], oracle.by_svd(X), one_pass=route not in FITS)


@every_fit
@pytest.mark.parametrize("options", [{"standardize": True}, {"center": False}, {"ddof": 0}], ids=str)
def test_refining_with_weights_and_options(fit, options, rng):
    X, weights = falling(120, 12, 9) + 1, rng.integers(0, 4, 120)
    X[weights == 0] = np.nan
    oracle.assert_model(fit(X, weights=weights, **options), oracle.by_svd(X, weights, **options))


@every_route
def test_float32_with_an_outlier_in_mixed_units(route, rng):
    """The eigensolver may not settle for what a float32 matrix would deserve."""
    for _ in range(20):
        X = rng.standard_normal((30, 6))
        X[0] *= 3e3
        X = (X * units(6, 4, rng)).astype("f4")
        oracle.assert_promise(*solve(route, X)[:2], oracle.by_svd(X), one_pass=route not in FITS)


@every_fit
def test_collinear_columns_across_twenty_decades_of_units(fit, rng):
    X = falling(200, 40, 5) * units(40, 20, rng)
    oracle.assert_model(fit(X), oracle.by_svd(X))


@every_fit
@both_precisions
@pytest.mark.parametrize("shape", [(40, 20), (30, 90)])
@pytest.mark.parametrize("octaves", [0, 20])
def test_exact_rank(fit, dtype, shape, octaves, rng):
    for rank in 1, 4, 13:
        X = rng.integers(-5, 6, (shape[0], rank)) @ rng.integers(-5, 6, (rank, shape[1]))
        X = (X * 2.0 ** rng.integers(-octaves, octaves + 1, shape[1])).astype(dtype)
        model, reference = fit(X), oracle.by_svd(X)
        assert model.rank_ == rank
        oracle.assert_model(model, reference._replace(variances=reference.variances[:rank]))


@pytest.mark.parametrize("route", ["partial_fit", "batch"])
def test_one_pass_finds_the_rank_of_many_correlated_columns(route, rng):
    for _ in range(10):
        X = rng.integers(0, 2, (300, 40)) @ rng.integers(0, 2, (40, 130)) * 10 ** rng.uniform(-4, 4, 130)
        assert np.count_nonzero(solve(route, X)[0]) == 40


@pytest.mark.parametrize("route", ["partial_fit", "batch", "batch-lanes", "rolling"])
def test_one_pass_finds_the_rank_of_columns_with_few_distinct_values(route, rng):
    for _ in range(30):
        X = FEW_VALUES["rare spikes"](500, 2, rng)
        assert np.count_nonzero(solve(route, np.c_[X, X * rng.uniform(1, 2, 2)])[0]) == 2


@pytest.mark.parametrize("solver", ["auto", "krylov", "svd"])
@pytest.mark.parametrize("unit", [1, 2**20])
def test_long_sums_add_no_rank(solver, unit, rng):
    for n in 3000, 3001, 40_000, 40_001:
        assert PCA(solver=solver).fit(rng.integers(-5, 6, (n, 1)) * [1.0, 3, 7 * unit]).rank_ == 1


@every_fit
@both_precisions
def test_a_small_noise_variance_keeps_its_digits(fit, dtype):
    X, exact = exact_case("gap", (150, 10), dtype)
    assert fit(X, 2).noise_variance_ == pytest.approx(exact.variances[2:].mean(), rel=exact.fit_bound(dtype)[2], abs=0)


@pytest.mark.parametrize("route", MODELS)
def test_no_threshold_is_absolute(route, rng):
    X = rng.integers(-5, 6, (30, 3)) @ rng.integers(-5, 6, (3, 5))
    usual, tiny = MODELS[route](X * 1.0), MODELS[route](X * 1e-100)
    assert usual.rank_ == tiny.rank_ == 3
    assert_allclose(tiny.components_[:3], usual.components_[:3], atol=1e-12)


@cache
def graded_matrix(order, dtype):
    rng = np.random.default_rng(order)
    spreads = units(order, 8 if dtype == np.float32 else 24, rng)
    A = np.corrcoef(falling(100, order, 1).T) * np.outer(spreads, spreads)
    A = (A + A.T).astype(dtype)
    return A, oracle.exact_eigenvalues(A)[::-1]


@both_precisions
@pytest.mark.parametrize("order", [2, 3, 7, 12, 25])
@pytest.mark.parametrize("leading", [(), (9,)])
@pytest.mark.parametrize("method", ["auto", "jacobi"])
def test_eigh_of_graded_matrices(dtype, order, leading, method):
    A, exact = graded_matrix(order, dtype)
    stack = np.broadcast_to(A, (*leading, order, order))
    for top in order, order // 2:
        for values in fastpca.eigh(stack, top=top, method=method)[0], fastpca.eigvalsh(stack, top=top, method=method):
            assert_allclose(values.reshape(-1, top)[-1], exact[-top:], rtol=oracle.tolerance(dtype))


def test_eigh_of_a_large_graded_matrix(rng):
    rows = rng.standard_normal((900, 410)) * units(410, 10, rng)
    values, vectors = fastpca.eigh(rows.T @ rows)
    assert_allclose(values[::-1], oracle.singular_values(rows) ** 2, rtol=1e-9)
    oracle.assert_eigenpairs(rows.T @ rows, values, vectors)


# Equal terms round the same way each time, so their errors add up instead of cancelling.
FEW_VALUES = {
    "two levels": lambda n, d, rng: rng.choice([-1, 1], (n, d)) * rng.uniform(1, 2, d),
    "flags": lambda n, d, rng: rng.random((n, d)) < rng.uniform(0.01, 0.5, d),
    "rare spikes": lambda n, d, rng: 0.1 * rng.integers(0, 2, (n, d)) + 300 * (rng.random((n, d)) < 0.005),
}


@pytest.mark.parametrize("size", [1000, 3000, 6000])
@pytest.mark.parametrize(
    ("n", "d", "layout"), [(100_000, 20, "C"), (100_000, 20, "F"), (300_000, 8, "C"), (100_000, 100, "C")]
)
def test_an_outlier_swallows_no_rows_of_a_float32_block(n, d, layout, size, rng):
    X = rng.choice(np.float32([-1, 1]), (n, d))
    X[1280] *= size
    for table in np.asarray(X, order=layout), np.asarray(X.T, order=layout):
        rows = oracle.centred(table)
        expected = np.linalg.eigvalsh(rows.T @ rows if len(table) == n else rows @ rows.T)[:-4:-1] / (len(table) - 1)
        assert_allclose(fastpca.PCA(3).fit(table).explained_variance_, expected, rtol=1e-4)


@pytest.mark.parametrize("kind", ["two levels", "flags", "rare spikes"])
@pytest.mark.parametrize(("n", "pairs"), [(1000, 35), (4000, 15)])
def test_float32_twin_columns_with_few_distinct_values(kind, n, pairs, rng):
    """Their smallest variances lie on both sides of the border at which float32 products are trusted."""
    for gap in np.geomspace(0.08, 0.5, 16):
        X = FEW_VALUES[kind](n, pairs, rng) + np.eye(n, 1)
        X = np.c_[X, X + gap * X.std(axis=0) * rng.choice([-1, 1], X.shape)].astype("f4")
        oracle.assert_model(PCA().fit(X), oracle.by_svd(X))


def test_gram_axes_are_orthonormal_with_few_columns(rng):
    for ratio in np.linspace(5, 20, 200):
        model = PCA(solver="gram").fit(rng.standard_normal((15, 2)) * [ratio, 1])
        assert np.abs(model.components_ @ model.components_.T - np.eye(2)).max() < 50 * 2 * np.finfo(float).eps


@pytest.mark.parametrize(("order", "copies"), [(12, 1), (37, 1), (37, 16), (64, 16), (229, 1), (400, 1)])
def test_tied_small_eigenvalues_in_mixed_units(order, copies, rng):
    """Two groups of equally correlated columns. Differences within the narrow one have variance `narrow / 2`."""
    for _ in range(10):
        is_narrow = rng.permutation(order) < rng.integers(3, order - 1)
        narrow = rng.uniform(0.9, 1.2) * 1e-6 * (1 + (~is_narrow).sum())
        spreads = np.where(is_narrow, np.sqrt(narrow), 1)
        A = np.outer(spreads, spreads) * (1 + np.eye(order)) / 2
        values = fastpca.eigh(np.stack([A] * copies) if copies > 1 else A)[0]
        assert abs(values[..., : is_narrow.sum() - 1] / (narrow / 2) - 1).max() < 1e-9
