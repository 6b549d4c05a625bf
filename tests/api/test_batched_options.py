"""The options that `batch_pca`, `local_pca` and `rolling_pca` share, and their wide and large items."""

import pickle

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from scipy.spatial import KDTree

import oracle
from fastpca import PCAResult, batch_pca, local_pca, rolling_pca

OPTIONS = [
    {},
    {"standardize": True},
    {"center": False},
    {"ddof": 0},
    {"standardize": True, "center": False, "ddof": 2.5},
]


def assert_is_svd(result, item, rows, weights=None, *, standardize=False, center=True, ddof=1, tolerance=1e-9):
    weights = np.ones(len(rows)) if weights is None else weights
    rows, weights = rows[weights > 0].astype(float), weights[weights > 0]
    mean = np.average(rows, 0, weights) * center
    factor = (rows - mean) * np.sqrt(weights / (weights.sum() - ddof))[:, None]
    scale = np.linalg.norm(factor, axis=0) if standardize else np.ones(len(mean))
    axes, variances, factor = result.components[item], result.explained_variance[item], factor / scale
    expected = np.r_[linalg.svdvals(factor) ** 2, np.zeros(len(mean))]
    assert_allclose(result.mean[item], mean, rtol=tolerance, atol=tolerance)
    assert_allclose(result.scale[item], scale, rtol=tolerance)
    assert_allclose(result.n_samples[item], weights.sum())
    assert_allclose(variances, expected[: len(axes)], rtol=1000 * tolerance, atol=1e-24 * expected[0])
    assert_allclose(result.explained_variance_ratio[item], variances / expected.sum(), rtol=tolerance)
    assert_allclose(axes @ axes.T, np.eye(len(axes)), atol=tolerance)
    assert_allclose(axes @ factor.T @ factor, variances[:, None] * axes, atol=tolerance * expected[0])


def some_weights(shape, rng):
    return rng.choice([0, 0.5, 1, 3], shape, p=[0.1, 0.3, 0.3, 0.3])


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(2, 15, 3), (11, 15, 3), (9, 200, 7), (7, 60, 25), (7, 14, 60), (1, 400, 110)])
def test_stacks(shape, weighted, options, rng):
    X, weights = rng.normal(size=shape) + 3, some_weights(shape[:-1], rng) if weighted else None
    if weighted:
        X[weights == 0] = np.resize([np.nan, 1e30, 1e9], (weights == 0).sum())[:, None]
    result = batch_pca(X, sample_weight=weights, **options)
    for item in range(len(X)):
        assert_is_svd(result, item, X[item], weights[item] if weighted else None, **options)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("d", [2, 3, 6, 50])
def test_neighborhoods(d, weighted, options, rng):
    points, weights = rng.normal(size=(80, d)) + 3, some_weights(80, rng) if weighted else None
    neighbors = KDTree(points).query(points, 15)[1]
    for way in {"neighbors": neighbors}, {"n_neighbors": 15}:
        result = local_pca(points, sample_weight=weights, **way, **options)
        for item in range(0, 80, 9):
            rows = neighbors[item]
            assert_is_svd(result, item, points[rows], weights[rows] if weighted else None, **options)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("d", "window"), [(3, 15), (3, None), (70, 15)])
def test_windows(d, window, weighted, options, rng):
    X, weights = rng.normal(size=(90, d)) + 3, some_weights(90, rng) if weighted else None
    result = rolling_pca(X, window=window, step=2, sample_weight=weights, **options)
    for item in range(8, len(result.mean), 7):
        rows = slice(2 * item, 2 * item + window) if window else slice(2 * item + 1)
        assert_is_svd(result, item, X[rows], weights[rows] if weighted else None, **options)
        newest = (X[rows][-1] - result.mean[item]) / result.scale[item]
        assert_allclose(result.scores[item], result.components[item] @ newest, atol=1e-12)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_nearly_singular_items_keep_their_options(options, rng):
    X = rng.normal(size=(40, 3)) * [1, 1e-3, 1e-7] @ rng.normal(size=(3, 3))
    weights = some_weights(40, rng)
    for result in (
        batch_pca(np.stack([X] * 9), sample_weight=weights, **options),
        local_pca(X, radius=1e3, sample_weight=weights, **options),
        rolling_pca(X, sample_weight=weights, **options),
    ):
        assert_is_svd(result, -1, X, weights, **options)


def test_a_constant_column_keeps_a_scale_of_one(rng):
    X = np.c_[rng.normal(size=(20, 2)), np.full(20, 0.1)]
    for result in batch_pca([X] * 9, standardize=True), local_pca(X, n_neighbors=20, standardize=True):
        assert_allclose(result.scale[0], [*X[:, :2].std(axis=0, ddof=1), 1])
        assert_allclose(result.explained_variance.sum(axis=1), 2)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
@pytest.mark.parametrize("count", [2, None])
def test_wide_items(dtype, count, rng):
    X = (100 * rng.normal(size=(5, 10, 20_000))).astype(dtype)
    X[1, 0] *= 30
    X[2, 5:] = X[2, :5]
    X[3] = X[3, 0]
    result = batch_pca(X, count)
    for item in 0, 1, 2:
        assert_is_svd(result, item, X[item], tolerance=1e-5 if dtype == "f4" else 1e-9)
        oracle.assert_sign_rule(result.components[item])
    assert not result.explained_variance[3].any()
    assert_allclose(result.components[3] @ result.components[3].T, np.eye(count or 10))


@pytest.mark.parametrize("shape", [(6, 40), (30, 300)])
def test_wide_items_with_weak_axes(shape, rng):
    X = rng.normal(size=(8, *shape)) * np.geomspace(1, 1e-7, shape[0])[:, None]
    X = linalg.qr(rng.normal(size=(shape[0], shape[0])))[0] @ X
    result = batch_pca(X)
    for item in range(8):
        assert_is_svd(result, item, X[item])


def test_wide_windows_are_a_stack(rng):
    X = rng.normal(size=(30, 3000))
    expected = batch_pca(sliding_window_view(X, 8, axis=0).swapaxes(1, 2), 2)
    assert_array_equal(rolling_pca(X, 2, window=8, signs="largest").components, expected.components)


@pytest.mark.parametrize("shape", [(3, 5, 100), (2, 3000, 40)])
def test_bad_cells_in_wide_and_large_items(shape, rng):
    X = rng.normal(size=shape)
    X[1, 3, 7] = np.nan
    table, n = X.reshape(-1, shape[2]), shape[1]
    for call, place in [
        (lambda **rest: batch_pca(X, 2, **rest), "row 3, column 7 of item 1"),
        (lambda **rest: batch_pca(table, 2, groups=np.arange(len(table)) // n, **rest), f"row {n + 3}, .* in group 1"),
        (lambda **rest: rolling_pca(table, 2, window=n, step=n, **rest), f"row {n + 3}, column 7"),
    ]:
        with pytest.raises(ValueError, match=place):
            call()
        for part in call(invalid="nan"):
            assert np.isnan(part[1]).all() and np.isfinite(part[0]).all()


def test_too_little_weight(rng):
    X, weights = rng.normal(size=(9, 4, 2)), np.ones((9, 4))
    weights[5] = 0.25
    with pytest.raises(ValueError, match="sums to 1 in item 5"):
        batch_pca(X, sample_weight=weights)
    variances = batch_pca(X, sample_weight=weights, invalid="nan").explained_variance
    assert_array_equal(np.isnan(variances[:, 0]), np.arange(9) == 5)
    assert_is_svd(batch_pca(X, sample_weight=weights, ddof=0), 5, X[5], ddof=0, weights=weights[5])


@pytest.mark.parametrize("call", [batch_pca, rolling_pca, lambda X, **rest: local_pca(X, radius=1, **rest)])
def test_bad_options(call):
    X = np.eye(3)
    for options, message in [
        ({"sample_weight": [1, -1, 1]}, "the value -1 at row 1"),
        ({"sample_weight": [1, 1, np.nan], "invalid": "nan"}, "the value nan at row 2"),
        ({"sample_weight": [1, 1]}, "one entry for each row"),
        ({"standardize": "pareto"}, "True or False"),
        ({"center": np.zeros(3)}, "True or False"),
        ({"ddof": -1}, "not negative"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call(X, **options)


def test_the_result_is_a_named_tuple_with_more_attributes(rng):
    result = batch_pca(rng.normal(size=(12, 2)), groups=[0, 1, 1] * 4, standardize=True)
    assert isinstance(result, PCAResult) and len(result) == 4 and result.scores is None
    for copy in pickle.loads(pickle.dumps(result)), result._replace(mean=-result.mean):
        assert copy.n_samples.tolist() == [4, 8] and copy.n_samples.dtype == np.int64
        assert_array_equal(copy.scale, result.scale)
