"""Rounding does not add up over many batches or rows. Repeated rows are the worst case: they always round alike."""

import copy
import pickle
from fractions import Fraction

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastpca
from fastpca import PCA, Moments

EPS = np.finfo(np.float64).eps
ROWS = np.random.default_rng(0).standard_normal((4, 3)) @ [[1, 1, 0.7], [0, 1e-5, 0], [0, 0, 1e-5]]


def exact_covariance(rows, weights=(1, 1, 1, 1)):
    """With ddof=0, so that it is also that of any number of copies."""
    exact = np.vectorize(Fraction, otypes=[object])
    rows, shares = exact(rows), exact(weights) / exact(weights).sum()
    centred = rows - shares @ rows
    return ((centred.T * shares) @ centred).astype(np.float64)


COVARIANCE = exact_covariance(ROWS)


def assert_variances(variances, correction):
    """The promise, as an absolute error: 100 * eps * kappa**2 of each is 100 * eps of the first."""
    expected = np.linalg.eigvalsh(COVARIANCE)[::-1] * correction
    assert abs(variances - expected).max() < 100 * EPS * expected[0]


def stream(batches, rows=ROWS, halflife=None, **options):
    moments = Moments(halflife=halflife)
    for _ in range(batches):
        moments.update(rows, **options)
    return moments


def test_a_million_batches():
    model = PCA()
    for _ in range(1_000_000):
        model.partial_fit(ROWS)
    assert_variances(model.explained_variance_, 4e6 / (4e6 - 1))
    assert model.rank_ == 3


@pytest.mark.parametrize("scale", [1, 2.0**-500, 2.0**500])
@pytest.mark.parametrize("copies", [1, 7])
def test_many_weighted_batches(scale, copies):
    moments = stream(10_000, np.tile(ROWS, copies) * scale, sample_weight=0.1)
    assert_allclose(moments.covariance(0) / scale**2, np.tile(COVARIANCE, (copies, copies)), rtol=20 * EPS)


def test_many_batches_that_fade():
    weights = np.exp2(np.arange(4) / 1e6)
    assert_allclose(stream(20_000, halflife=1e6).covariance(0), exact_covariance(ROWS, weights), rtol=20 * EPS)


@pytest.mark.parametrize("growth", [0, 300])
def test_small_and_large_batches_fade_alike(rng, growth):
    X = rng.standard_normal((3000, 9)) * np.exp2(np.linspace(0, growth, 3000))[:, None]
    moments = Moments(halflife=500)
    for batch in np.split(X, np.r_[1:1000, 2000:2990]):
        moments.update(batch)
    assert_allclose(moments.covariance(), Moments(halflife=500).update(X).covariance(), rtol=1e-9)


@pytest.mark.parametrize("into_the_batch", [False, True])
def test_a_long_chain_of_merges(into_the_batch):
    batch, total = stream(1), Moments()
    for _ in range(20_000):
        total = copy.copy(batch).merge(total) if into_the_batch else total.merge(batch)
    assert_allclose(total.covariance(0), COVARIANCE, rtol=20 * EPS)


def test_long_streams_merge_by_name():
    frame = pd.DataFrame(ROWS, columns=list("abc"))
    short, long = stream(300, frame), stream(400, frame[list("cab")])
    assert_allclose(short.merge(long).merge(short).covariance(0), COVARIANCE, rtol=40 * EPS)
    assert (short.count, long.count) == (5600, 1600)


def test_reading_copying_and_saving_a_long_stream(rng, tmp_path):
    X = rng.standard_normal((700, 9))
    quiet, read = Moments().update(X[:2]), Moments().update(X[:2])
    for row in X[2:]:
        quiet.update(row)
        read = pickle.loads(pickle.dumps(copy.copy(read.update(row))))
        read.covariance()
    read.save(tmp_path / "moments")
    for moments in read, Moments.load(tmp_path / "moments"):
        assert_array_equal(moments.covariance(), quiet.covariance())
    assert_allclose(quiet.covariance(), np.cov(X.T), atol=1e-14)
    assert_allclose(quiet.correlation(), np.corrcoef(X.T), atol=1e-14)


def test_a_long_window():
    variances = fastpca.rolling_pca(np.tile(ROWS, (100_000, 1)), window=200_000, step=4).explained_variance
    assert_variances(variances, 2e5 / (2e5 - 1))


def test_a_long_halflife():
    # With the mean as row 0, an item holds whole copies, and its divisor is their number of rows.
    X = np.r_[ROWS.mean(axis=0, keepdims=True), np.tile(ROWS, (400_000, 1))]
    variances = fastpca.rolling_pca(X, halflife=1e30, step=4).explained_variance[-1]
    assert_variances(variances, 1)


def test_many_rows_at_once():
    stack = np.broadcast_to(np.tile(ROWS, (1_000_000, 1)), (2, 4_000_000, 3))
    assert_variances(fastpca.batch_pca(stack).explained_variance, 4e6 / (4e6 - 1))
    weights = np.repeat([0, 1, 0, 1], 1_000_000)
    assert_allclose(fastpca.covariance(stack[0], sample_weight=weights, ddof=0), COVARIANCE, rtol=40 * EPS)


def test_many_chunks():
    chunks = da.from_array(np.tile(ROWS, (300, 1)), chunks=(4, 3))
    assert_allclose(Moments().update(chunks).covariance(0), COVARIANCE, rtol=20 * EPS)
