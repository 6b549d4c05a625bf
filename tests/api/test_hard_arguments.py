"""Matrices, element types and shapes that break PCA libraries, in every call that takes them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastpca
import oracle
from fastpca import PCA, Moments
from routes import AXES, MODELS, B, every_model, every_route, solve

FITTED = PCA().fit(B)
TAKE_A_TABLE = {
    "covariance": fastpca.covariance,
    "correlation": fastpca.correlation,
    "project": lambda X: fastpca.project(X, AXES),
    "reconstruct": lambda X: fastpca.reconstruct(X, AXES),
    "batch_pca": fastpca.batch_pca,
    "local_pca": lambda X: fastpca.local_pca(X, [[0, 1, 2, 3]]),
    "rolling_pca": lambda X: fastpca.rolling_pca(X, window=3),
    "fading_pca": lambda X: fastpca.rolling_pca(X, halflife=3),
    "update": lambda X: Moments().update(X),
    "partial_fit": lambda X: PCA().partial_fit(X),
    "fit_transform": lambda X: PCA().fit_transform(X),
    **{f"fit-{solver}": MODELS[solver] for solver in oracle.SOLVERS},
    **{
        name: getattr(FITTED, name)
        for name in ("transform", "inverse_transform", "reconstruction_error", "hotelling_t2", "score_samples")
    },
}
every_call = pytest.mark.parametrize("call", TAKE_A_TABLE.values(), ids=TAKE_A_TABLE)
every_method = pytest.mark.parametrize("method", ["auto", "jacobi", "lapack"])
both_solvers = pytest.mark.parametrize("function", [fastpca.eigh, fastpca.eigvalsh])


def unaligned(array):
    records = np.zeros(array.shape, [("tag", "u1"), ("value", array.dtype)])
    records["value"] = array
    assert not records["value"].flags.aligned
    return records["value"]


def swapped(array):
    return array.astype(array.dtype.newbyteorder())


@every_method
@pytest.mark.parametrize("order", [15, 800])
def test_tied_eigenvalues(method, order):
    A = np.eye(order) - 1 / order
    values, vectors = fastpca.eigh(A, top=1, method=method)
    assert_allclose(values, [1], rtol=1e-12)
    oracle.assert_eigenpairs(A, values, vectors)


@every_method
@both_solvers
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_in_a_matrix(function, method, bad):
    with pytest.raises(ValueError, match="row 0, column 0"):
        function([[bad, 2], [2, 5]], method=method)


@every_method
@pytest.mark.parametrize("repeats", [1, 9])
def test_one_bad_item_in_a_stack(method, repeats):
    stack = np.array([np.eye(3), np.full((3, 3), np.nan), 2 * np.eye(3)] * repeats)
    with pytest.raises(ValueError, match="item 1$"):
        fastpca.eigh(stack, method=method)
    values, vectors = fastpca.eigh(stack, method=method, invalid="nan")
    assert_array_equal(values, [[1] * 3, [np.nan] * 3, [2] * 3] * repeats)
    assert_array_equal(np.isnan(vectors), np.isnan(stack))


@every_method
@both_solvers
@pytest.mark.parametrize("leading", [(), (9,)])
def test_not_symmetric(function, method, leading):
    with pytest.raises(ValueError, match="not symmetric.*UPLO"):
        function(np.broadcast_to([[1, 2], [0, 1]], (*leading, 2, 2)), method=method)


@every_method
@pytest.mark.parametrize("leading", [(), (9,)])
def test_the_unread_triangle(method, leading):
    lower = np.broadcast_to([[2, np.nan], [1, 2]], (*leading, 2, 2))
    for A, triangle in (lower, "L"), (lower.swapaxes(-1, -2), "U"):
        assert_allclose(fastpca.eigvalsh(A, UPLO=triangle, method=method), np.broadcast_to([1, 3], (*leading, 2)))


@every_call
@pytest.mark.parametrize("bad", ["masked", "None", np.nan, np.inf, -np.inf])
def test_a_missing_cell_is_named(call, bad):
    X = np.ma.array(B.copy()) if bad == "masked" else B.astype(object if bad == "None" else float)
    X[2, 1] = {"masked": np.ma.masked, "None": None}.get(bad, bad)
    with pytest.raises(ValueError, match="row 2, column 1"):
        call(X)


@every_call
def test_a_masked_cell_in_a_list_of_rows_is_named(call):
    X = np.ma.array(B.copy())
    X[2, 1] = np.ma.masked
    with pytest.raises(ValueError, match="row 2, column 1"):
        call(list(X))


@every_call
def test_a_masked_cell_of_an_array_like_is_named(call):
    class Variable:  # as of a netCDF file
        def __array__(self, dtype=None, copy=None):
            return np.ma.array(B, mask=np.arange(8) == 5)

    with pytest.raises(ValueError, match="row 2, column 1"):
        call(Variable())


@every_call
@pytest.mark.parametrize(
    ("X", "named"),
    [
        (B * [1, 1j], "complex"),
        ((B * [1, 1j]).astype(object), "complex"),
        (B.astype("i8").astype("datetime64[D]"), "dates"),
        (B.astype("i8").astype("timedelta64[s]"), "durations"),
        (B.astype(str), "strings"),
    ],
)
def test_not_real_numbers(call, X, named):
    with pytest.raises(TypeError, match=named):
        call(X)


def test_complex_matrices_and_weights():
    for call in fastpca.eigh, fastpca.eigvalsh, PCA().fit_covariance:
        with pytest.raises(TypeError, match="complex"):
            call([[2, 1j], [-1j, 2]])
    for call in fastpca.covariance, PCA().fit, Moments().update:
        with pytest.raises(TypeError, match="complex"):
            call(sparse.csr_array(B * [1, 1j]))
        with pytest.raises(TypeError, match="sample_weight.*complex"):
            call(B, sample_weight=[1, 1, 1, 1j])


@every_route
@pytest.mark.parametrize("store", [swapped, unaligned])
def test_byte_order_and_alignment(route, store):
    assert_allclose(solve(route, store(B))[0], [16 / 3, 4 / 3])


@every_model
@pytest.mark.parametrize("store", [swapped, unaligned])
@pytest.mark.parametrize("dtype", ["f8", "f2", "i4"])
def test_byte_order_and_alignment_of_weights(fit, store, dtype):
    assert_allclose(fit(B, weights=store(np.array([1, 1, 9, 9], dtype))).explained_variance_, [36 / 19, 16 / 19])


@pytest.mark.parametrize("store", [swapped, unaligned])
@pytest.mark.parametrize("dtype", ["i8", "i4", "u2"])
def test_byte_order_and_alignment_of_neighbours(store, dtype):
    result = fastpca.local_pca(B, store(np.tile(np.arange(4, dtype=dtype), (9, 1))))
    assert_allclose(result.explained_variance, [[16 / 3, 4 / 3]] * 9)


def test_axes_of_length_one_or_zero():
    assert_array_equal(fastpca.covariance(B[:, :1]), [[10 / 3]], strict=True)
    values, vectors = fastpca.eigh(np.empty((0, 3, 3)))
    assert (values.shape, vectors.shape) == ((0, 3), (0, 3, 3))
    assert fastpca.eigvalsh(np.empty((0, 0))).shape == (0,)
    assert fastpca.covariance(np.empty((2, 0, 5, 3))).shape == (2, 0, 3, 3)
    assert fastpca.batch_pca(np.empty((0, 5, 3)), 2).components.shape == (0, 2, 3)
    assert fastpca.local_pca(B, np.empty((0, 4), int)).components.shape == (0, 2, 2)
    assert FITTED.transform(B[:0]).shape == FITTED.inverse_transform(B[:0]).shape == (0, 2)
    assert FITTED.score_samples(B[:0]).shape == FITTED.hotelling_t2(sparse.csr_array(B[:0])).shape == (0,)
    assert_array_equal(PCA().partial_fit(B).partial_fit(B[:0]).components_, PCA().partial_fit(B).components_)
    assert Moments().update(B).update(B[:0]).count == 4


def test_correlation_at_its_limits():
    X = np.array([[0, 0], [0, 0], [1, 3]])
    for table in X, X.astype("f4"), np.stack([X] * 9), sparse.csr_array(X):
        assert_array_equal(fastpca.correlation(table), 1)
    assert_array_equal(Moments().update(X).correlation(), 1)


def test_not_a_covariance():
    with pytest.raises(ValueError, match="negative eigenvalue -1,"):
        PCA().fit_covariance([[1, 2], [2, 1]])
    v = np.array([1, 1 / 3, 1 / 7], "f4")
    assert PCA().fit_covariance(np.outer(v, v)).rank_ == 1


@both_solvers
def test_past_the_workspace_of_lapack(function):
    with pytest.raises(ValueError, match="32767"):
        function(np.broadcast_to(1.0, (32767, 32767)))


@pytest.mark.parametrize("repeats", [1, 9])
def test_an_unused_bad_point_is_never_read(repeats):
    result = fastpca.local_pca(np.r_[B, [[np.nan, np.nan]]], [[0, -1, 1, 2, 5, 3, -1]] * repeats)
    assert_allclose(result.explained_variance, [[16 / 3, 4 / 3]] * repeats)


def test_a_spike_leaves_the_window():
    X = np.array([[1e10, 3, 1, 2, 3], [1e10, 1, 2, 4, 6]]).T
    assert_allclose(fastpca.rolling_pca(X, window=3).explained_variance[-1], [5, 0], rtol=1e-13)


@pytest.mark.parametrize("span", [{"window": 60}, {"halflife": 30}])
def test_no_axis_reverses_over_time(span, rng):
    X = rng.standard_normal((300, 2)) * [3, 1] @ AXES
    axes = fastpca.rolling_pca(X, **span).components[1:]
    assert (np.einsum("tkd,tkd->tk", axes[1:], axes[:-1]) >= 0).all()
