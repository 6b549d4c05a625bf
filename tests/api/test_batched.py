"""Stacks, neighbourhoods and moving windows."""

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, spatial

import fastpca
import oracle
from fastpca import PCA, batch_pca, local_pca, rolling_pca
from routes import B, both_precisions

every_width = pytest.mark.parametrize("d", [1, 2, 3, 5, 11, 40])


def rebuilt(result):
    return result.components.swapaxes(-1, -2) * result.explained_variance[..., None, :] @ result.components


def assert_same_results(found, expected):
    for part, other in zip(found, expected, strict=True):
        assert_allclose(part, other, rtol=1e-9, atol=1e-10)


@every_width
@pytest.mark.parametrize("leading", [(), (2,), (3, 1, 4)])
def test_batch_pca_is_a_fit_of_each_item(d, leading, rng):
    X, k = rng.standard_normal((*leading, 50, d)) + 100, (d + 1) // 2
    result = batch_pca(X, k)
    for item in np.ndindex(leading):
        model = PCA(k).fit(X[item])
        assert_same_results([part[item] for part in result], [getattr(model, name + "_") for name in result._fields])


@every_width
@both_precisions
def test_an_item_depends_on_neither_its_place_nor_its_neighbours(d, dtype, rng):
    X = rng.standard_normal((41, 12, d)).astype(dtype)
    X[1] *= np.geomspace(1e-8, 1e8, d)
    X[2], X[3] = 1, X[3] + 1e4
    A, order = fastpca.covariance(X), rng.permutation(41)
    assert_array_equal(fastpca.covariance(X[order]), A[order])
    for function, stack in (batch_pca, X), (fastpca.eigh, A):
        spoiled = stack[order]
        spoiled[::3], spoiled[1::6] = np.nan, 0
        untouched = np.setdiff1d(np.arange(41), np.r_[0:41:3, 1:41:6])
        for found, expected in zip(function(spoiled, invalid="nan"), function(stack), strict=True):
            assert_array_equal(found[untouched], expected[order][untouched])
            assert np.isnan(found[::3]).all()


def test_the_first_bad_item_is_named_whichever_thread_finds_it(rng):
    X = rng.standard_normal((50, 400, 6, 3))
    X[24, 399, 4, 1] = X[25:, :, 0, 0] = np.inf
    for function in batch_pca, fastpca.covariance, fastpca.correlation, lambda X: fastpca.project(X, np.eye(3)):
        with pytest.raises(ValueError, match=r"infinity at row 4, column 1 of item \(24, 399\)"):
            function(X)


def test_masked_items_are_invalid(rng):
    X = np.ma.array(rng.integers(0, 9, (8, 5, 2)))
    X[3, 0, 0] = np.ma.masked
    assert_array_equal(np.isnan(batch_pca(X, invalid="nan").explained_variance[:, 0]), np.arange(8) == 3)


@pytest.mark.parametrize("shape", [(2, 3, 9, 4), (9, 1, 20, 3), (2, 1, 3000, 30)])
@pytest.mark.parametrize("shared", [False, True])
def test_weighted_covariance_and_correlation_of_stacks(shape, shared, rng):
    X = rng.standard_normal(shape)[::-1] + 1000
    weights = rng.integers(1, 4, shape[-2:-1] if shared else shape[:-1])
    found, normalised = fastpca.covariance(X, sample_weight=weights), fastpca.correlation(X, sample_weight=weights)
    for item in np.ndindex(shape[:-2]):
        repeated = X[item].repeat(weights if shared else weights[item], axis=0)
        assert_allclose(found[item], np.cov(repeated.T), atol=1e-12)
        assert_allclose(normalised[item], np.corrcoef(repeated.T), atol=1e-12)


def test_correlation_with_a_constant_column():
    X = np.c_[B, np.full(4, 0.1)]
    expected = [[1, 0.6, np.nan], [0.6, 1, np.nan], [np.nan] * 3]
    assert_allclose(fastpca.correlation(X), expected)
    assert_allclose(fastpca.correlation(np.stack([X] * 9)), [expected] * 9)


@pytest.mark.parametrize(("bases", "means"), [((), ()), ((4, 3), (4, 3)), ((3,), ()), ((), (4, 1))])
def test_bases_and_means_broadcast(bases, means, rng):
    X, basis, mean = (rng.standard_normal(shape) for shape in [(4, 3, 10, 5), (*bases, 2, 5), (*means, 5)])
    scores = fastpca.project(X, basis, mean)
    assert_allclose(scores, (X - mean[..., None, :]) @ basis.swapaxes(-1, -2), atol=1e-13)
    assert_allclose(fastpca.reconstruct(scores, basis, mean), scores @ basis + mean[..., None, :], atol=1e-13)


@pytest.mark.parametrize("d", [2, 3, 12])
def test_local_pca_of_a_tree_query(d, rng):
    points = rng.random((400, d))
    tree = spatial.cKDTree(points)
    neighbors = tree.query(points, 20, distance_upper_bound=np.median(tree.query(points, 5)[0][:, -1]))[1]
    sizes = (neighbors < 400).sum(axis=1)
    assert sizes.min() == 1 and sizes.max() > 5
    result = local_pca(points, neighbors)
    for members, mean, matrix in zip(neighbors, result.mean, rebuilt(result), strict=True):
        rows = points[members[members < 400]]
        assert_allclose(mean, rows.mean(axis=0))
        assert_allclose(matrix, np.cov(rows.T) if len(rows) > 1 else np.nan, atol=1e-14)
    assert_same_results(local_pca(points, np.where(neighbors == 400, -1, neighbors).astype("i2")), result)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil"])
def test_local_pca_of_a_graph_counts_stored_zeros(form, rng):
    points = rng.random((30, 3))
    neighbors = np.sort([rng.permutation(30)[:6] for _ in range(12)])
    graph = sparse.csr_array((np.zeros(72), neighbors.ravel(), np.arange(0, 73, 6)), (12, 30))
    assert_same_results(local_pca(points, graph.asformat(form)), batch_pca(points[neighbors]))


def test_local_pca_of_a_query_by_radius(rng):
    points, places = rng.random((200, 3)), rng.random((50, 3))
    tree = spatial.KDTree(points)
    lists = tree.query_ball_point(places, 0.15)
    assert {0, 1, 5} <= set(map(len, lists))
    expected = local_pca(points, tree.query(places, 20, distance_upper_bound=0.15)[1])
    for neighbors in lists, lists.tolist(), np.fromiter(map(np.array, lists), object):
        result = local_pca(points, neighbors)
        assert_allclose(result.mean, expected.mean)
        assert_allclose(result.explained_variance, expected.explained_variance, atol=1e-15)
    assert np.isnan(local_pca(points, tree.query_ball_point(places, 0)).mean).all()
    with pytest.raises(ValueError, match="neighbourhood 1 holds index 201"):
        local_pca(points, [[0, 1], [0, 1, 201]])
    with pytest.raises(TypeError, match="integer indices"):
        local_pca(points, [[0, 1], [0, 1, 0.5]])


def test_empty_neighbourhoods_give_nan():
    for neighbors in np.full((9, 3), -1), np.empty((9, 0), int), sparse.csr_array((9, 4)):
        assert all(np.isnan(part).all() and len(part) == 9 for part in local_pca(B, neighbors))


@pytest.mark.parametrize("index", [-2, 5, 2**40, np.uint64(2**64 - 1)])
@pytest.mark.parametrize("count", [3, 50])
def test_an_index_out_of_range_names_its_neighbourhood(index, count):
    neighbors = np.zeros((count, 3), type(index))
    neighbors[2, 1] = index
    for invalid in "raise", "nan":
        with pytest.raises(ValueError, match=f"neighbourhood 2 holds index {index}"):
            local_pca(B, neighbors, invalid=invalid)


@pytest.mark.parametrize("d", [1, 3, 14])
@pytest.mark.parametrize(("window", "step"), [(2, 1), (7, 1), (30, 4), (5, 9), (700, 1), (300, 299)])
def test_windows_are_those_of_sliding_window_view(d, window, step, rng):
    X = rng.standard_normal((700, d)).cumsum(axis=0) + 1e6
    expected = batch_pca(sliding_window_view(X, window, axis=0)[::step].swapaxes(1, 2))
    result = rolling_pca(X, window=window, step=step)
    assert_allclose(result.mean, expected.mean, rtol=1e-14)
    assert_allclose(rebuilt(result), rebuilt(expected), atol=1e-10)
    assert_allclose(result.explained_variance_ratio, expected.explained_variance_ratio, atol=1e-12)
    oracle.assert_sign_rule(result.components[0])


@pytest.mark.parametrize("halflife", [0.5, 10, 1e6])
@pytest.mark.parametrize("step", [1, 7])
@pytest.mark.parametrize("standardize", [False, True])
def test_fading_agrees_with_pandas(halflife, step, standardize, rng):
    X = rng.standard_normal((2000, 4)) @ rng.standard_normal((4, 4)) + 3
    fading = pd.DataFrame(X).ewm(halflife=halflife)
    expected = (fading.corr() if standardize else fading.cov()).to_numpy().reshape(-1, 4, 4)
    result = rolling_pca(X, halflife=halflife, step=step, standardize=standardize)
    assert_allclose(rebuilt(result), expected[::step], atol=1e-9)
    assert_allclose(result.mean[1:], fading.mean().to_numpy()[step::step], atol=1e-11)


def test_bad_rows_spoil_only_their_windows(rng):
    X = rng.standard_normal((100, 3))
    clean = rebuilt(rolling_pca(X, window=10))
    X[[0, 50], 1] = np.nan, np.inf
    clean[0] = clean[41:51] = np.nan
    result = rolling_pca(X, window=10, invalid="nan")
    assert_allclose(rebuilt(result), clean, atol=1e-13)
    assert (np.sum(result.components[40] * result.components[51], axis=1) >= 0).all()


def test_fading_leaves_bad_rows_out_as_pandas_does(rng):
    X = rng.standard_normal((100, 3))
    X[[0, 30, 31]] = np.nan
    expected = pd.DataFrame(X).ewm(halflife=9).cov().to_numpy().reshape(-1, 3, 3)
    assert_allclose(rebuilt(rolling_pca(X, halflife=9, invalid="nan")), expected, atol=1e-13)


def test_a_spike_fades_away(rng):
    X = rng.standard_normal((3000, 3))
    expected = rolling_pca(X, halflife=2).explained_variance[-1]
    X[5] = 1e150
    assert_allclose(rolling_pca(X, halflife=2).explained_variance[-1], expected, rtol=1e-12)
