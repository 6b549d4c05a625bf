"""Float32 tables that are large enough for cheap products: which are chosen, what is repaired, and the answers."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastpca
import oracle
import realistic
from fastpca import PCA
from fastpca._linalg import blocks
from fastpca._linalg.moments.native import int16_beats_floats
from fastpca._linalg.moments.precision import Products

CHEAPEST = Products.INT16 if int16_beats_floats else Products.FLOAT32


@pytest.fixture
def passes(monkeypatch):
    """The products and the columns of each block that was summed into a scatter."""
    seen, accumulate = [], blocks.accumulate

    def spy(*arguments, **options):
        moments = accumulate(*arguments, **options)
        seen.append((moments.products, moments.d))
        return moments

    monkeypatch.setattr(blocks, "accumulate", spy)
    return seen


def embeddings(n, d, rng, decay=0.5):
    mixing = np.arange(1.0, d + 1)[:, None] ** -decay * np.linalg.qr(rng.standard_normal((d, d)))[0]
    return rng.standard_normal((n, d), "f4") @ mixing.astype("f4") + np.float32(1)


def variances(X):
    rows = X - X.mean(0, "f8")
    return np.linalg.eigvalsh(rows.T @ rows if len(X) > X.shape[1] else rows @ rows.T)[::-1] / (len(X) - 1)


def assert_right(model, X, tolerance=1e-4):
    right, k = variances(X), model.n_components_
    assert_allclose(model.explained_variance_, right[:k], rtol=tolerance, atol=1e-13 * right[0])
    if k < len(right):
        assert_allclose(model.noise_variance_, right[k:].sum() / (X.shape[1] - k), rtol=1e-4, atol=1e-13 * right[0])
    oracle.assert_orthonormal(model.components_)


@pytest.mark.parametrize("dtype", ["f4", "f2", "bfloat16"])
@pytest.mark.parametrize("kept", [10, 0.6])
def test_leading_variances_take_one_pass_of_int16_products(dtype, kept, passes, rng):
    X = embeddings(12_000, 128, rng)
    X = X.astype(pytest.importorskip("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype)
    assert_right(PCA(kept).fit(X), X.astype("f4"), 2e-5)
    assert passes == [(CHEAPEST, 128)]


def test_a_steep_spectrum_takes_float64_from_the_start(passes, rng):
    X = embeddings(12_000, 128, rng, 3)
    assert_right(PCA(40).fit(X), X)
    assert passes == [(Products.FLOAT64, 128)]


@pytest.mark.parametrize("size", [30, 1e3, 1e4, 1e6])
def test_an_outlier_costs_no_second_scatter(size, passes, rng):
    X = embeddings(12_000, 128, rng)
    X[7001] *= size
    assert_right(PCA(10).fit(X), X)
    assert [d for _, d in passes].count(128) == 1 or not int16_beats_floats


@pytest.mark.parametrize("d", [12, 40, 200])
def test_outliers_do_not_swallow_a_common_factor(d, rng):
    X = rng.standard_normal((30_000, 1), "f4") + rng.standard_normal((30_000, d), "f4") / 4
    X[5::256] = 3000 * rng.choice([-1, 1], d)
    assert_right(PCA(2).fit(X, sample_weight=1), X)


@pytest.mark.parametrize("gap", [0, 1e-3])
def test_only_the_doubtful_axes_are_measured_again(gap, passes, rng):
    X = embeddings(6000, 200, rng, 0.2)
    X[:, 3], X[:, 11] = X[:, 0] + gap * rng.standard_normal(6000), 2 * X[:, 1] + gap * rng.standard_normal(6000)
    model = PCA().fit(X[:5000])
    assert passes[0][0] is not Products.FLOAT64 and all(d <= 2 for _, d in passes[1:])
    assert_right(model, X[:5000])
    assert model.rank_ == (200 if gap else 198)
    assert_right(model.partial_fit(X[5000:]), X)
    assert model.rank_ == (200 if gap else 198)


def test_hundreds_of_tied_variances(rng):
    X = np.linalg.qr(np.c_[np.ones(3000), rng.standard_normal((3000, 300))])[0][:, 1:].astype("f4")
    for kept in 1, 20, None:
        assert_right(PCA(kept).fit(X), X)


@pytest.mark.parametrize("seed", range(12))
def test_realistic_tables(seed):
    X, weights, _ = realistic.table(seed, (9000, 120), np.float32)
    model = PCA([5, 30, None][seed % 3], standardize=bool(seed % 2)).fit(X, sample_weight=weights)
    right = PCA(model.n_components_, standardize=bool(seed % 2), solver="svd").fit(X, sample_weight=weights)
    assert_allclose(model.explained_variance_, right.explained_variance_, rtol=1e-4)


def test_a_wide_table(rng):
    X = np.ascontiguousarray(embeddings(20_000, 128, rng).T)
    assert_right(PCA(10, solver="gram").fit(X), X, 2e-5)


def test_covariance_takes_int16_only_with_enough_rows(passes, rng):
    X = rng.standard_normal((100_000, 96), "f4")
    for rows, products in (X[:20_000], Products.FLOAT32), (X, CHEAPEST):
        passes.clear()
        assert_allclose(fastpca.covariance(rows), np.cov(rows.T), rtol=0, atol=1.5e-6)
        assert passes == [(products, 96)]
    X[:, 5] = rng.random(len(X)) < 1e-4
    assert_allclose(fastpca.correlation(X), np.corrcoef(X.T), rtol=0, atol=1.5e-6)


def test_disk_and_dask(tmp_path, passes, rng):
    h5py, da = pytest.importorskip("h5py"), pytest.importorskip("dask.array")
    X = embeddings(30_000, 128, rng)
    with h5py.File(tmp_path / "X.h5", "w") as file:
        assert_right(PCA(5).fit(file.create_dataset("X", data=X)), X, 2e-5)
    assert_right(PCA(5).fit(da.from_array(X, (15_000, 128))), X, 2e-5)
    assert {products for products, _ in passes} == {CHEAPEST}


def streamed(model, X, batch=2000):
    for start in range(0, len(X), batch):
        model.partial_fit(X[start : start + batch])
    return model


def test_a_stream_turns_to_cheap_products_once_its_rows_allow(passes, rng):
    X = embeddings(40_000, 200, rng)
    model = streamed(PCA(10), X)
    assert passes[0][0] is Products.FLOAT64 and passes[-1][0] is CHEAPEST and len(passes) == 20
    assert_right(model, X, 2e-5)
    model.n_components = None
    assert_right(model.partial_fit(X[:10]), np.r_[X, X[:10]])


@pytest.mark.parametrize("trouble", ["twins", "dead column wakes", "outlier", "narrower rows"])
def test_every_variance_of_a_stream_keeps_the_promise(trouble, rng):
    X = embeddings(30_000, 160, rng, 0.1)
    if trouble == "twins":
        X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    elif trouble == "dead column wakes":
        X[:, :2] = X[:, :1] + [0, 1e-4] * X[:, :2]
        X[:25_000, :2] = 0
    elif trouble == "outlier":
        X[27_000] *= 1e4
    else:
        X[20_000:] /= 1000
    assert_right(streamed(PCA(), X), X)


def test_a_stream_refuses_variances_that_its_cheap_products_lost(rng):
    X = embeddings(30_000, 200, rng)
    X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    model = streamed(PCA(5), X)
    model.n_components = None
    with pytest.raises(ValueError, match="resolve only the 5 variances"):
        model.partial_fit(X[:10])


def test_a_fit_goes_on_and_keeps_its_errors_in_a_file(tmp_path, rng):
    X = embeddings(14_000, 128, rng)
    model = PCA(16).fit(X[:12_000])
    model.save(tmp_path / "model.npz")
    for copy in PCA.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy._stream.accumulator.product_errors.rows, model._stream.accumulator.product_errors.rows)
        assert_right(copy.partial_fit(X[12_000:]), X)
