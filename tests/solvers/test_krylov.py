"""The Krylov route on spectra that defeat a plain block Lanczos: ties, near ties and exact low rank."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse

import oracle
from fastpca import PCA
from fastpca._linalg import blocks


def one_hot(sizes):
    ids = np.repeat(np.arange(len(sizes)), sizes)
    return sparse.csr_array((np.ones(len(ids)), ids, np.arange(len(ids) + 1)), shape=(len(ids), len(sizes)))


@pytest.mark.parametrize(
    ("dtype", "spread"),
    [(np.float32, spread) for spread in (0, 1e-5, 2e-4, 1e-3, 1e-2)]
    + [(np.float64, spread) for spread in (0, 1e-12, 3e-9, 1e-7, 1e-5)],
)
@pytest.mark.parametrize(("tied", "k"), [(9, 9), (16, 16), (17, 20), (30, 12)])
def test_nearly_tied_leaders(dtype, spread, tied, k, rng):
    variances = np.r_[1 + spread * rng.random(tied), 0.5, 0.1 / np.arange(1, 11)]
    X = oracle.with_spectrum(np.sqrt(variances), 200, 160).astype(dtype)
    model = PCA(k, solver="krylov").fit(X)
    assert model.solver_ == "krylov"
    oracle.assert_model(model, oracle.by_svd(X))


@pytest.mark.parametrize("seed", [8, 19, 29, 32, 33])
@pytest.mark.parametrize("shape", [(300, 200), (60, 400)])
def test_exactly_low_rank(seed, shape):
    deviations = np.logspace(0, -4, 6)
    model = PCA(12, solver="krylov").fit(oracle.with_spectrum(deviations, *shape, seed=seed))
    assert (model.solver_, model.rank_) == ("krylov", 6)
    assert_allclose(model.explained_variance_, np.r_[deviations**2, np.zeros(6)], rtol=1e-10)
    oracle.assert_orthonormal(model.components_)


@pytest.mark.parametrize(
    ("sizes", "k"),
    [(np.repeat([90, 30, 3], [10, 30, 700]), 12), (np.random.default_rng(0).poisson(4, 900), 60)],
    ids=["three sizes", "random ids"],
)
def test_categories_of_equal_size(sizes, k):
    n = sizes.sum()
    expected = linalg.eigvalsh(np.diag(sizes) - np.outer(sizes, sizes) / n)[::-1] / (n - 1)
    model = PCA(k, solver="krylov").fit(one_hot(sizes))
    assert model.solver_ == "krylov"
    assert_allclose(model.explained_variance_, expected[:k], rtol=1e-9)
    oracle.assert_orthonormal(model.components_)


@pytest.mark.parametrize("solver", ["auto", "gram", "krylov", "svd"])
def test_weights_add_no_components_to_a_wide_table(solver, rng):
    X, weights = rng.standard_normal((40, 300)), np.full(40, 1000)
    model = PCA(solver=solver).fit(X, sample_weight=weights)
    assert (model.n_components_, model.rank_) == (40, 39)
    oracle.assert_model(model, oracle.by_svd(X, weights))
    assert PCA(50, solver=solver).fit(X, sample_weight=weights).n_components_ == 50


def test_auto_stays_with_krylov_inside_a_tie():
    assert PCA(12).fit(one_hot(np.repeat([900, 300, 3], [10, 30, 5000]))).solver_ == "krylov"


@pytest.mark.parametrize(("share", "solver"), [(0.3, "krylov"), (0.5, "krylov"), (0.97, "covariance")])
def test_a_share_takes_krylov_if_few_components_reach_it(share, solver, rng):
    X = sparse.csr_array(sparse.random_array((3000, 1000), density=0.02, rng=rng) / np.sqrt(np.arange(1, 1001)))
    variances = linalg.eigvalsh(np.cov(X.toarray().T))[::-1]
    count = np.searchsorted(np.cumsum(variances), share * variances.sum()) + 1
    model = PCA(share).fit(X)
    assert model.solver_ == solver
    assert_allclose(model.explained_variance_, variances[:count], rtol=1e-9)


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"center": False}], ids=str)
@pytest.mark.parametrize(("dtype", "mean"), [(np.float64, 0), (np.float64, 20), (np.float64, 1e6), (np.float32, 20)])
@pytest.mark.parametrize("weighted", [False, True])
def test_wide_sparse_tables(options, dtype, mean, weighted, rng):
    X = rng.poisson(0.5 / np.arange(1, 601) ** 0.4, (150, 600)).astype(dtype)
    X[:, :3] += mean
    weights = rng.uniform(0.1, 3, 150) if weighted else None
    model = PCA(10, solver="krylov", **options).fit(sparse.csr_array(X), sample_weight=weights)
    assert model.solver_ == "krylov"
    oracle.assert_model(model, oracle.by_svd(X, weights, **options))


@pytest.mark.parametrize(("n", "d"), [(50, 96), (205, 101), (31, 4200), (400, 263)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [1, 5, 8, 11])
def test_one_pass_over_dense_rows(n, d, dtype, count, rng):
    X = (100 + rng.standard_normal((n, d + 3))).astype(dtype)[::-1, 3:]
    mean, scale, weights, axes = 100 + rng.random(d), rng.random(d), rng.random(n), rng.standard_normal((count, d))
    C = (X - mean - 1e-3) * scale
    expected = axes @ C.T * weights @ C
    found = blocks.scatter_times(X, (mean, np.full(d, 1e-3), scale), axes, weights)
    assert_allclose(found, expected, atol=1e-12 * np.abs(expected).max())


@pytest.mark.parametrize("levels", [7, 10, 19])
def test_no_variance_is_left_beyond_the_rank(levels):
    X = one_hot(np.arange(1, levels + 1))
    assert PCA(levels - 1, solver="krylov").fit(X).noise_variance_ == 0
