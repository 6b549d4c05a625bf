"""`local_pca` finding its own neighbours, and the shapes of neighbourhoods."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree

import fastpca
from fastpca import PCAResult, batch_pca, local_pca, shape_features

every_dimension = pytest.mark.parametrize("d", [1, 2, 3, 5])


def covariances(result):
    return result.components.swapaxes(-1, -2) * result.explained_variance[..., None, :] @ result.components


def assert_same_neighborhoods(found, expected, tolerance=1e-9):
    assert_allclose(
        found.mean, expected.mean, rtol=tolerance / 1e3, atol=tolerance / 1e3 * np.nanmax(abs(expected.mean))
    )
    size = np.maximum(expected.explained_variance[:, :1, None], 1e-300)
    assert_allclose(covariances(found) / size, covariances(expected) / size, atol=tolerance)


def grid(*sides):
    return np.indices(sides).reshape(len(sides), -1).T


CLOUDS = {
    "uniform": lambda rng, d: rng.random((700, d)),
    "map coordinates": lambda rng, d: rng.random((700, d)) + 5e6,
    "mixed densities": lambda rng, d: np.vstack([rng.normal(i, 10.0 ** (-2 * i), (170, d)) for i in range(4)]),
    "many decades": lambda rng, d: rng.normal(size=(700, d)) * np.geomspace(1, 1e12, 700)[:, None],
    "line": lambda rng, d: np.sort(rng.random((700, 1)), axis=0) * np.arange(1, d + 1),
}


@every_dimension
@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize("count", [2, 9, 30, 300])
def test_the_nearest_are_scipys(d, cloud, count, rng):
    points = CLOUDS[cloud](rng, d)
    distances, neighbors = KDTree(points).query(points, count + 1)
    clear = distances[:, -1] > distances[:, -2] * (1 + 1e-12)
    found = PCAResult(*(part[clear] for part in local_pca(points, n_neighbors=count)))
    assert_same_neighborhoods(found, local_pca(points, neighbors[clear, :-1]))


@every_dimension
@pytest.mark.parametrize("radius", [0.05, 0.4, 9])
@pytest.mark.parametrize("count", [None, 12, 600])
def test_a_radius_and_queries(d, radius, count, rng):
    points, queries = rng.random((600, d)), np.vstack([rng.random((42, d)), np.full(d, 100)])
    neighbors = KDTree(points).query(queries, count or 600, distance_upper_bound=radius)[1]
    found, expected = local_pca(points, n_neighbors=count, radius=radius, queries=queries), local_pca(points, neighbors)
    assert_allclose(found.mean, expected.mean, rtol=1e-13)
    assert_allclose(covariances(found), covariances(expected), atol=1e-14)


@pytest.mark.parametrize("n", [1, 2, 7, 8, 9, 33])
def test_few_points(n, rng):
    points = rng.random((n, 3))
    expected = local_pca(points, np.tile(np.arange(n), (n, 1)))
    assert_same_neighborhoods(local_pca(points, n_neighbors=n), expected)
    assert_array_equal(local_pca(points, n_neighbors=1).mean, points)
    assert local_pca(points, None, 2, radius=1, queries=np.empty((0, 3))).components.shape == (0, 2, 3)


@pytest.mark.parametrize("d", [2, 3, 4])
@pytest.mark.parametrize("count", [None, 9])
def test_the_radius_is_inclusive(d, count):
    result = local_pca(grid(*[3] * d), n_neighbors=count, radius=1)
    assert_allclose(result.explained_variance[3**d // 2], 1 / d)


@pytest.mark.parametrize("count", [3, 8, 12, 30])
def test_ties_fill_the_last_places_exactly(count):
    """The sum of the members' squared distances from the query is the same for every valid choice."""
    points = grid(9, 8, 7).repeat(2, axis=0)
    result = local_pca(points, n_neighbors=count)
    squares = result.explained_variance.sum(axis=1) * (count - 1) + count * ((result.mean - points) ** 2).sum(axis=1)
    assert_allclose(squares, (KDTree(points).query(points, count)[0] ** 2).sum(axis=1))


@pytest.mark.parametrize("search", [{"n_neighbors": 10}, {"radius": 1.5}])
def test_the_bits_do_not_depend_on_threads(search):
    points, results = grid(30, 30, 20), []
    for threads in 1, 3:
        fastpca.set_num_threads(threads)
        results.append(local_pca(points, **search))
    for one, other in zip(*results, strict=True):
        assert_array_equal(one, other)


def test_many_copies_of_few_points(rng):
    spots = np.array([[0.1, 0.2, 0.3], [0.1, 0.2, 0.8], [5, 5, 5]])
    which = rng.integers(0, 3, 60_000)
    nearest = local_pca(spots[which], n_neighbors=20)
    assert_array_equal(nearest.mean, spots[which])
    assert not nearest.explained_variance.any()
    variances = local_pca(spots[which], radius=1).explained_variance
    assert_allclose(variances[which < 2, 0], np.var(spots[which[which < 2], 2], ddof=1))
    assert not variances[which == 2].any() and not variances[:, 1:].any()


@pytest.mark.parametrize("d", [3, 4])
@pytest.mark.parametrize("exponent", [-700, -400, 400])
def test_any_magnitude(d, exponent, rng):
    points = rng.random((100, d))
    for near, far in ({"n_neighbors": 9},) * 2, ({"radius": 0.7}, {"radius": 0.7 * 2.0**exponent}):
        found, expected = local_pca(points * 2.0**exponent, **far), local_pca(points, **near)
        assert_allclose(found.explained_variance_ratio, expected.explained_variance_ratio, atol=1e-12)


@pytest.mark.parametrize("d", [3, 4])
@pytest.mark.parametrize("no_data", [-3.4e38, -1.79e308])
@pytest.mark.filterwarnings("ignore:overflow")
def test_a_no_data_value_does_not_disturb_the_rest(d, no_data, rng):
    points = rng.random((200, d)) / 1000
    found = local_pca(np.vstack([points, np.full((12, d), no_data)]), n_neighbors=9)
    assert_allclose(found.mean[:200], local_pca(points, n_neighbors=9).mean, rtol=1e-13)
    assert_array_equal(found.mean[200:], no_data)


@pytest.mark.parametrize("d", [3, 4])
@pytest.mark.parametrize(("dtype", "offset"), [("i8", 2**62), ("u8", 2**63), (">i4", 0), ("f4", 0), ("g", 0)])
def test_element_types(d, dtype, offset, rng):
    points = rng.integers(0, 10**6, (200, d))
    found = local_pca(np.asfortranarray(points.astype(dtype) + np.array(offset, dtype), dtype), n_neighbors=10)
    assert found.components.dtype == ("f4" if dtype == "f4" else "f8")
    expected = local_pca(points.astype(float), n_neighbors=10).explained_variance
    assert_allclose(found.explained_variance, expected, rtol=1e-4 if dtype == "f4" else 1e-9)


@every_dimension
@pytest.mark.parametrize("search", [{"n_neighbors": 7}, {"radius": 0.8}])
def test_bad_points(d, search, rng):
    points, bad = rng.random((90, d)), np.arange(90) % 7 == 3
    spoiled = points.copy()
    spoiled[bad, -1] = np.resize([np.nan, np.inf], bad.sum())
    with pytest.raises(ValueError, match=f"points has NaN .* at row 3, column {d - 1}"):
        local_pca(spoiled, **search)
    with pytest.raises(ValueError, match="queries has NaN .* at row 3"):
        local_pca(points, queries=spoiled, **search)
    found = local_pca(spoiled, invalid="nan", **search)
    assert all(np.isnan(part[bad]).all() for part in found)
    assert_same_neighborhoods(PCAResult(*(part[~bad] for part in found)), local_pca(points[~bad], **search))
    for queries in None, points:
        assert np.isnan(local_pca(points * np.nan, queries=queries, invalid="nan", **search).mean).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give either neighbors"),
        ({"neighbors": [[0, 1]], "radius": 1}, "give either neighbors"),
        ({"neighbors": [[0, 1]], "queries": [[0, 0, 0]]}, "queries says where"),
        ({"n_neighbors": 9}, r"n_neighbors must be from 1 to len\(points\) = 8"),
        ({"radius": 0}, "radius must be positive"),
        ({"radius": np.nan}, "radius must be positive"),
        ({"radius": 1, "queries": [[0, 0]]}, "queries must have 3 columns"),
        ({"radius": 1, "viewpoint": [0, 0]}, "viewpoint must have 3 columns"),
        ({"radius": 1, "viewpoint": np.eye(3)}, "one for each of 8"),
        ({"radius": 1, "viewpoint": [0, 0, np.nan]}, "viewpoint has NaN"),
        ({"neighbors": ([0, 1, 2], [0, 4])}, "indptr must rise"),
        ({"neighbors": ([0, 1, 2], [0, 2, 1, 3])}, "indptr must rise"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        local_pca(grid(2, 2, 2), **arguments)


def test_indices_and_indptr(rng):
    points, lists = rng.random((9, 3)), [[0, 1, 2], [], [3, 4, 5, 6, 8]]
    compressed = np.array([0, 1, 2, 3, 4, 5, 6, 8], "u4"), np.array([0, 3, 3, 8], "u4")
    assert_array_equal(local_pca(points, compressed).components, local_pca(points, lists).components)
    assert_array_equal(local_pca(points, ([0, 1, 2], [3, 4, 5])).mean, local_pca(points, [[0, 1, 2], [3, 4, 5]]).mean)


def test_queries_are_matched_by_name(rng):
    frame = pd.DataFrame(rng.random((50, 3)), columns=list("xyz"))
    found = local_pca(frame, n_neighbors=6, queries=frame[list("zxy")])
    assert_array_equal(found.mean, local_pca(frame, n_neighbors=6).mean)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_normals_face_the_viewpoint(dtype, rng):
    points = rng.normal(size=(2000, 3)).astype(dtype)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    plain, neighbors = local_pca(points, n_neighbors=12), KDTree(points).query(points, 12)[1]
    for viewpoint, side in ([0, 0, 0], -1), (2 * points, 1):
        found = local_pca(points, n_neighbors=12, viewpoint=viewpoint)
        assert_array_equal(found.components[:, :2], plain.components[:, :2])
        for result in found, local_pca(points, neighbors, viewpoint=viewpoint):
            assert (side * np.sum(result.components[:, 2] * points, axis=1) > 0.98).all()


def test_shape_features():
    cross = np.vstack([np.eye(3), -np.eye(3)])
    features = shape_features(batch_pca([cross * sides for sides in ([0, 2, 1], [1, 1, 1], [0, 0, 1], [3, 2, 1], 0)]))
    assert_allclose(features.linearity, [3 / 4, 0, 1, 5 / 9, np.nan])
    assert_allclose(features.planarity, [1 / 4, 0, 0, 3 / 9, np.nan])
    assert_allclose(features.sphericity, [0, 1, 0, 1 / 9, np.nan])
    assert_allclose(features.anisotropy, [1, 0, 1, 8 / 9, np.nan])
    assert_allclose(features.omnivariance, [0, 1 / 3, 0, 36 ** (1 / 3) / 14, np.nan])
    assert_allclose(features.eigenentropy[:3], [np.log(5) - 0.8 * np.log(4), np.log(3), 0])
    assert_allclose(features.surface_variation, [0, 1 / 3, 0, 1 / 14, np.nan])
    assert_allclose(features.verticality[[0, 3, 4]], [1, 0, np.nan])
    assert np.isfinite(np.array(features)[:, :4]).all()
    with pytest.raises(ValueError, match="all 3 components"):
        shape_features(batch_pca(cross, 2))
