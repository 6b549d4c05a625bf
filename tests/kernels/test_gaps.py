"""The kernels for missing cells, on shapes around their vectors, words and panels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpca._linalg.gaps import native
from fastpca._linalg.gaps.census import Census
from fastpca._linalg.gaps.completion import Completion, Expectation, Loadings, Precision
from fastpca._linalg.gaps.pairs import PairMoments, PairSums, sum_pairs
from fastpca._linalg.moments.native import exact_gram
from fastpca._runtime.native import Columns

SHAPES = [(1, 1), (3, 2), (9, 7), (17, 8), (130, 25), (257, 64), (40, 65), (300, 5), (12, 401)]
LAYOUTS = {
    "rows": lambda X: X,
    "columns": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "separate": lambda X: Columns(list(X.T.copy())),
}


def with_gaps(rng, shape, share=0.3):
    X = rng.standard_normal(shape) + 3
    X[rng.random(shape) < share * rng.uniform(0, 2.5, shape[1])] = np.nan
    X[0] = 1
    return X


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", SHAPES)
def test_census_fill_and_pairs(rng, shape, layout):
    X, weights = with_gaps(rng, shape), rng.integers(0, 4, shape[0]).astype(float)
    weights[0] = 2
    block, seen = LAYOUTS[layout](X), ~np.isnan(X) * weights[:, None]
    census = Census.of_block(block, weights, np.nan)
    mean = np.nansum(X * seen, 0) / seen.sum(0)
    Y = np.nan_to_num(X - mean)
    assert_array_equal(census.cells, (seen > 0).sum(0))
    assert (census.rows, census.total_weight) == (seen.any(1).sum(), weights[seen.any(1)].sum())
    assert_allclose(census.mean_hi, mean, rtol=1e-14)
    assert_allclose(census.deviation**2, (seen * Y**2).sum(0) / seen.sum(0), rtol=1e-13, atol=1e-30)

    filled, states = Completion(mean, np.nan)(block)
    assert_array_equal(filled, np.where(np.isnan(X), mean, X))
    assert_array_equal(states == native.EMPTY, np.isnan(X).all(1))

    sums, squares = PairSums.of(census, sum_pairs(block, weights, np.nan, census))
    Y *= census.scale
    for found, right in [(sums.cross, (Y * seen).T @ Y), (sums.sums, seen.T @ Y), (squares, seen.T @ Y**2)]:
        assert_allclose(found, right, atol=1e-11)
    assert_array_equal(sums.weights, seen.T @ ~np.isnan(X))

    pair = np.array([[0], [shape[1] - 1]])
    both = ~np.isnan(X[:, pair[:, 0]]).any(1)
    moments = PairMoments.of_block(block, weights, np.nan, np.ones(shape[1]), pair)
    right = np.cov(X[both][:, pair[:, 0]].T, aweights=weights[both], ddof=0) * moments.weight
    assert_allclose([moments.cross[0], *moments.squares[:, 0]], [right[0, 1], *right.diagonal()], atol=1e-11)


@pytest.mark.parametrize("dtype", ["i1", "u1", ">i2", "i4", "i8", "f2", "f4", ">f8", "g"])
def test_a_sentinel_is_found_in_every_type(rng, dtype):
    sentinel = 99.9 if np.dtype(dtype).kind == "f" else 99
    X = rng.integers(0, 3, (70, 11)).astype(dtype)
    gaps = rng.random(X.shape) < 0.3
    X[gaps] = sentinel
    assert_array_equal(Census.of_block(X, None, sentinel).cells, (~gaps).sum(0))
    assert_array_equal(Completion(np.full(11, 0.5), sentinel)(X)[0], np.where(gaps, 0.5, X.astype(float)))


@pytest.mark.parametrize("noise", [1, 1e-3])
@pytest.mark.parametrize(("n", "d", "k"), [(9, 3, 1), (70, 9, 4), (270, 17, 7), (30, 66, 9), (12, 130, 17)])
def test_both_e_steps_match_elimination(rng, n, d, k, noise):
    axes = np.linalg.qr(rng.standard_normal((d, d)))[0]
    loadings = axes[:, :k] * np.linspace(3, 1, k) / noise
    covariance = loadings @ loadings.T + np.eye(d)
    X = rng.standard_normal((n, k)) @ loadings.T + rng.standard_normal((n, d))
    gaps = rng.random((n, d)) < rng.random((n, 1))
    gaps[:, 0], gaps[n // 2 :: 2] = False, gaps[1] & (np.arange(d) > 0)  # some rows share their gaps
    X[gaps], weights = np.nan, rng.uniform(0.5, 2, n)
    completed, scatter = X.copy(), np.zeros((d, d))
    for row, m, weight in zip(completed, gaps, weights):
        slopes = np.linalg.solve(covariance[~m][:, ~m], covariance[~m][:, m]).T
        row[m] = slopes @ row[~m]
        scatter += weight * np.outer(row, row)
        scatter[np.ix_(m, m)] += weight * (covariance[m][:, m] - slopes @ covariance[~m][:, m])

    width = min(k + 3, d)
    models = Precision.of_correlation(covariance), Loadings(np.c_[loadings, axes[:, k:width]], k)
    steps = [
        Expectation(model, (np.zeros(d), np.zeros(d), np.ones(d)), np.ones(d, bool), np.nan, 1) for model in models
    ]
    for step in (steps[0], steps[1]._replace(model=Loadings(loadings, k))):
        assert_allclose(Completion(np.zeros(d), np.nan, step)(X)[0], completed, atol=1e-11 / noise**3)
    slack = 1e-11 * scatter.max() / noise
    assert_allclose(np.triu(steps[0](X, weights)[:d, :d]), np.triu(scatter), atol=slack)
    image, shared, inner = np.split(steps[1](X, weights)[:, :width], [d, d + k, d + 2 * k])[:3]
    image += loadings @ (shared + inner)
    image[:, k:] += axes[:, k:width] * (weights @ gaps)[:, None]
    basis = np.c_[loadings / (1 + np.square(loadings).sum(0)), axes[:, k:width]]
    assert_allclose(image, scatter @ basis, atol=slack)


@pytest.mark.parametrize("shape", [(49, 700), (130, 1030)])
def test_the_gram_matrix_of_bytes_is_corrected_for_gaps(rng, shape):
    X = rng.integers(0, 3, shape).astype(np.int8)
    X[rng.random(shape) < 0.05] = -1
    means = np.ma.masked_equal(X, -1).mean(0).data
    raw, filled = X - X.mean(0), np.where(X < 0, 0, X - means)
    matrix = exact_gram(X, True)
    matrix = raw @ raw.T if matrix is None else matrix
    native.correct_gram(X, -1, means, matrix)
    assert_allclose(np.triu(matrix), np.triu(filled @ filled.T), atol=1e-10)
