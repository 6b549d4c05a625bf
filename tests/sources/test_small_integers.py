"""Tables of bools, bytes and 16-bit integers, large enough for the integer tiles, from every kind of source."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastpca

every_type = pytest.mark.parametrize("dtype", ["?", "i1", "u1", "u2"])


def table(shape, dtype):
    rng = np.random.default_rng(0)
    signal = np.outer(rng.random(shape[0]), rng.random(shape[1])) + rng.random(shape)
    return signal > 1 if dtype == "?" else (signal * (np.iinfo(dtype).max // 2)).astype(dtype)


def on_disk(X, folder):
    file = pytest.importorskip("h5py").File(folder / "table.h5", "w")
    return file.create_dataset("X", data=X, chunks=(50, 50))


def mixed_frame(X, _):
    frame = pytest.importorskip("pandas").DataFrame(X)
    return frame.astype({0: float, 1: np.int16 if X.itemsize == 1 else np.int32})


SOURCES = {
    "disk": on_disk,
    "Dask": lambda X, _: pytest.importorskip("dask.array").from_array(X, chunks=(333, 400)),
    "pandas": lambda X, _: pytest.importorskip("pandas").DataFrame(X),
    "Polars": lambda X, _: pytest.importorskip("polars").DataFrame(X, orient="row"),
    "mixed frame": mixed_frame,
}


@every_type
@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize(("shape", "solver"), [((1500, 60), "covariance"), ((60, 1500), "gram")])
def test_variances_are_those_of_an_svd(dtype, source, shape, solver, tmp_path):
    X = table(shape, dtype)
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)[:5] ** 2 / (len(X) - 1)
    assert_allclose(fastpca.PCA(5, solver=solver).fit(source(X, tmp_path)).explained_variance_, expected, rtol=1e-12)


@every_type
def test_a_stream_of_uneven_batches(dtype):
    X, model = table((3000, 60), dtype), fastpca.PCA(5)
    for batch in np.split(X, [1, 40, 1100, 1105]):
        model.partial_fit(batch)
    assert_allclose(model.explained_variance_, np.linalg.eigvalsh(np.cov(X.T))[:-6:-1], rtol=1e-12)


@every_type
def test_correlation_and_weights(dtype):
    X, weights = table((3000, 60), dtype), np.arange(3000) % 3
    assert_allclose(fastpca.correlation(X), np.corrcoef(X.T), atol=1e-13)
    assert_allclose(fastpca.covariance(X, sample_weight=weights), np.cov(X.T, fweights=weights), rtol=1e-9)


def test_exactly_dependent_columns_have_no_variance():
    levels = np.random.default_rng(0).integers(0, 10, (5000, 6))
    model = fastpca.PCA().fit(np.eye(10, dtype=bool)[levels].reshape(5000, 60))
    assert model.rank_ == 54
    assert_array_equal(model.explained_variance_[54:], 0)
