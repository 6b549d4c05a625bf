"""SciPy sparse input gives the dense answer, is never changed, and is checked before it is trusted."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastpca
import oracle
from fastpca import PCA, Moments
from routes import B, both_precisions

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(1, 9, (60, 14)) * (RANDOM.random((60, 14)) < 0.13) * 1.0
X[:, 3] = 0
X[:, 5] = 100 + RANDOM.integers(0, 9, 60)
CALLS = {
    "covariance": fastpca.covariance,
    "correlation": fastpca.correlation,
    "project": lambda table: fastpca.project(table, X[:3], X[3]),
    "reconstruct": lambda table: fastpca.reconstruct(table, X.T, X[:, 0]),
    "update": lambda table: Moments().update(table).covariance(),
    "partial_fit": lambda table: PCA(4).partial_fit(table).components_,
    "fit_transform": lambda table: PCA(4, standardize=True, whiten=True).fit_transform(table),
    "score_samples": PCA(4).fit(X).score_samples,
    "rolling_pca": lambda table: fastpca.rolling_pca(table, 2, window=40).explained_variance,
}


@pytest.fixture(autouse=True, params=["kept sparse", "as by default"])
def reading(request, sparse_stays_sparse, monkeypatch):
    if request.param == "as by default":
        monkeypatch.undo()


def assert_as_dense(matrix, dense=X, limit=1e-10):
    for name, call in CALLS.items():
        found, expected = call(matrix), call(dense)
        assert (type(found), found.dtype) == (np.ndarray, expected.dtype)
        assert_allclose(found, expected, rtol=limit, atol=limit, err_msg=name)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "lil", "dok"])
@pytest.mark.parametrize("kind", ["array", "matrix"])
def test_formats(form, kind):
    assert_as_dense(getattr(sparse, f"{form}_{kind}")(X))


@pytest.mark.parametrize("element", ["?", "i1", "u1", "i4", "u8", "f4", "g"])
def test_element_types(element):
    assert_as_dense(sparse.csr_array(X.astype(element)), X.astype(element), 1e-3 if element == "f4" else 1e-10)


@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize(
    ("indices", "offsets"), [("i8", "i8"), ("i4", "i8"), ("i8", "i4"), ("u2", "u2"), (">i4", ">i4")]
)
def test_index_types(form, indices, offsets):
    matrix = sparse.coo_array(X).asformat(form)
    matrix.indices, matrix.indptr = matrix.indices.astype(indices), matrix.indptr.astype(offsets)
    assert_as_dense(matrix)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
def test_duplicate_and_unsorted_entries_are_summed_in_a_copy(form, rng):
    tidy = form(X)
    lines = np.tile(np.repeat(np.arange(len(tidy.indptr) - 1), np.diff(tidy.indptr)), 2)
    order = np.lexsort([rng.random(len(lines)), lines])
    arrays = np.r_[tidy.data - 1, np.ones(tidy.nnz)][order], np.tile(tidy.indices, 2)[order], 2 * tidy.indptr
    matrix = form(arrays, X.shape, copy=True)
    assert_as_dense(matrix)
    assert_as_dense(matrix.tocoo())
    for now, before in zip((matrix.data, matrix.indices, matrix.indptr), arrays, strict=True):
        assert_array_equal(now, before)


def test_coordinates_in_any_order(rng):
    tidy = sparse.coo_array(X)
    order = rng.permutation(tidy.nnz)
    assert_as_dense(sparse.coo_array((tidy.data[order], (tidy.row[order], tidy.col[order])), X.shape))


@pytest.mark.parametrize(("d", "fill"), [(100, 0.1), (400, 0.05), (100, 0.4)])
def test_weighted_covariance_at_each_width_and_fill(d, fill, rng):
    dense, weights = rng.standard_normal((6000, d)) * (rng.random((6000, d)) < fill), rng.integers(0, 3, 6000)
    expected = np.cov(dense.T, fweights=weights)
    dense[np.argmin(weights), 0] = np.nan
    assert_allclose(fastpca.covariance(sparse.csr_array(dense), sample_weight=weights), expected, atol=1e-14)


def test_one_sparse_row():
    model = PCA(3).fit(X)
    assert_allclose(model.transform(sparse.csr_array(X[7:8])), model.transform(X[7:8]))
    if (row := sparse.coo_array(X[7])).ndim == 1:  # from SciPy 1.13
        assert_allclose(model.transform(row), model.transform(X[7]), strict=True)


@both_precisions
@pytest.mark.parametrize("shape", [(3000, 40), (9, 3000)])
@pytest.mark.parametrize("full", [False, True])
def test_scores_of_every_width_and_layout(dtype, shape, full, rng):
    dense = (rng.standard_normal(shape) * (rng.random(shape) < 0.04)).astype(dtype)
    dense[:, 1] += 5 * full
    matrix, mean = sparse.csr_array(dense), dense.mean(axis=0, dtype=float)
    for k in [*range(35), 56, 64, 71, 105]:
        components = rng.standard_normal((k, shape[1])).astype(dtype, order="CF"[k % 2])
        expected, limit = (dense - mean) @ components.T, 1e3 * np.finfo(dtype).eps
        padded = np.full((shape[0] + 1, k), 7, dtype)
        for out in (None, padded[:-1], np.empty((shape[0], k), order="F")):
            assert_allclose(fastpca.project(matrix, components, mean, out=out), expected, rtol=limit, atol=limit)
        assert (padded[-1] == 7).all()


def test_scores_that_overflow_are_reported():
    with pytest.warns(RuntimeWarning, match="overflow"):
        scores = fastpca.project(sparse.csr_array(np.diag(np.float32([1e30, 1]))), [[1e30, 1.0]])
    assert_array_equal(scores, [[np.inf], [1]])


@pytest.mark.parametrize("mean", [None, X[3]])
def test_a_bad_component_is_named_even_where_nothing_is_stored(mean):
    components = X[:2].copy()
    components[1, 3] = np.nan
    with pytest.raises(ValueError, match=r"components .* row 1, column 3"):
        fastpca.project(sparse.csr_array(X[:5]), components, mean)


@pytest.mark.parametrize("fill", [0.02, 0.5])
def test_wide_matrices(fill, rng):
    dense = rng.standard_normal((30, 40_000)) * (rng.random((30, 40_000)) < fill)
    oracle.assert_model(PCA(4, solver="gram").fit(sparse.coo_array(dense)), oracle.by_svd(dense))


@both_precisions
@pytest.mark.parametrize("solver", oracle.SOLVERS)
@pytest.mark.parametrize("weighted", [False, True])
def test_full_columns_around_a_large_mean(dtype, solver, weighted, rng):
    dense = rng.standard_normal((300, 90)) * (rng.random((300, 90)) < 0.05) / np.arange(1, 91)
    dense[:, [4, 50]] = rng.standard_normal((300, 2)) + (1e3 if dtype == np.float32 else 1e11)
    dense, weights = dense.astype(dtype), rng.integers(0, 3, 300) if weighted else None
    model = PCA(6, solver=solver).fit(sparse.csc_array(dense), sample_weight=weights)
    oracle.assert_model(model, oracle.by_svd(dense, weights))
    assert_allclose(model.transform(sparse.csr_array(dense)), model.transform(dense), atol=oracle.tolerance(dtype))


@pytest.mark.parametrize("solver", oracle.SOLVERS)
def test_a_column_that_is_full_in_the_rows_with_weight(solver, rng):
    dense, weights = X.copy(), np.where(np.arange(60) < 20, 1, 1e-24)
    dense[:, 5] = np.where(np.arange(60) < 20, 1e11 + rng.standard_normal(60), 0)
    model = PCA(6, solver=solver).fit(sparse.csr_array(dense), sample_weight=weights)
    oracle.assert_model(model, oracle.by_svd(dense, weights))


@pytest.mark.parametrize("solver", oracle.SOLVERS)
def test_nothing_stored(solver):
    model = PCA(2, solver=solver).fit(sparse.csr_array((70, 60)))
    assert model.rank_ == 0
    oracle.assert_orthonormal(model.components_)


def test_a_large_matrix_is_never_made_dense(rng):
    n, d, count = 30_000, 20_000, 100_000
    columns = (d * rng.random(count) ** 6).astype(int)
    matrix = sparse.csr_array((rng.standard_normal(count), (rng.integers(0, n, count), columns)), (n, d))
    tracemalloc.start()
    try:
        model = PCA(3).fit(matrix)
        scores = model.transform(matrix)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * n * d / 50
    assert_allclose(matrix.T @ scores / (n - 1), model.components_.T * model.explained_variance_, atol=1e-9)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("column", [2, 3, 5])
def test_a_bad_value_is_named(call, column):
    dense = X.copy()
    dense[41, column] = np.nan
    with pytest.raises(ValueError, match=f"row 41, column {column}"):
        call(sparse.csc_array(dense))


@pytest.mark.parametrize("form", ["csr", "csc", "bsr"])
@pytest.mark.parametrize(
    ("part", "damage"),
    [
        ("indices", lambda a: a + 10**6),
        ("indices", lambda a: a - 1),
        ("indices", lambda a: a[:-1]),
        ("indices", lambda a: a * 1.0),
        ("indptr", lambda a: a[::-1]),
        ("indptr", lambda a: a * 1000),
        ("indptr", lambda a: a[:-1]),
        ("indptr", lambda a: a[:0]),
        ("data", lambda a: a[:-1]),
        ("data", lambda a: a[:, None]),
    ],
)
def test_malformed_compressed_matrices(form, part, damage):
    matrix = sparse.coo_array(X).asformat(form)
    setattr(matrix, part, damage(getattr(matrix, part)))
    for call in CALLS.values():
        with pytest.raises(ValueError, match="malformed"):
            call(matrix)


@pytest.mark.parametrize("part", ["row", "col"])
@pytest.mark.parametrize("index", [-1, 4])
def test_malformed_coordinates(part, index):
    matrix = sparse.coo_array(B)
    getattr(matrix, part)[0] = index
    with pytest.raises(ValueError, match="malformed"):
        fastpca.covariance(matrix)


def test_coordinates_and_values_of_different_lengths():
    matrix = sparse.coo_array(B)
    matrix.data = matrix.data[:-1]
    with pytest.raises(ValueError, match="malformed"):
        fastpca.covariance(matrix)


@both_precisions
@pytest.mark.parametrize("k", [1, 2, 9, 17])
@pytest.mark.parametrize("shape", [(60, 900, 0.01), (400, 90, 0.15)])
def test_products_of_every_width(dtype, k, shape):
    n, d, share = shape
    rng = np.random.default_rng(k)
    dense = (rng.random((n, d)) * (rng.random((n, d)) < share)).astype(dtype)
    matrix, weights, limit = sparse.csr_array(dense), rng.integers(0, 3, n), oracle.tolerance(dtype)
    C = np.cov(dense.T.astype(float), fweights=weights)
    for solver in ("gram", "krylov"):
        model = PCA(k, whiten=True, solver=solver).fit(matrix, sample_weight=weights)
        values, axes = model.explained_variance_, model.components_
        assert_allclose(values, np.linalg.eigvalsh(C)[: -k - 1 : -1], rtol=limit)
        assert_allclose(axes @ C, values[:, None] * axes, atol=limit * values[0])
        assert_allclose(model.transform(matrix), (dense - model.mean_) @ axes.T / values**0.5, atol=limit)


@pytest.mark.parametrize("k", [1, 2])
def test_scores_that_overflow_or_hold_nan_are_reported(k):
    dense = np.eye(20, 30, dtype="f4") * 1e30
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert np.isinf(fastpca.project(sparse.csr_array(dense), np.full((k, 30), 1e30, "f4"))).all()
    dense[7, 7] = np.nan
    with pytest.raises(ValueError, match="row 7, column 7"):
        fastpca.project(sparse.csr_array(dense), np.zeros((k, 30), "f4"))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array, sparse.coo_array])
@pytest.mark.parametrize("shape", [(3, 40), (30, 40), (400, 60), (60, 400)])
def test_true_is_any_nonzero_byte(form, shape, rng):
    truth = rng.random(shape) < np.linspace(0.02, 1.1, shape[1]) ** 4
    matrix = form(truth)
    matrix.data = rng.integers(1, 256, matrix.nnz, np.uint8).view(bool)
    expected = truth.astype(float)
    assert_allclose(fastpca.covariance(matrix), np.cov(expected.T), atol=1e-14)
    for solver in oracle.SOLVERS:
        model = PCA(2, solver=solver).fit(matrix)
        oracle.assert_model(model, oracle.by_svd(expected))
        assert_allclose(model.transform(matrix), model.transform(expected), atol=1e-13)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("mean", [0, 1e5])
def test_a_model_scores_one_batch_after_another(dtype, mean, rng):
    X = rng.standard_normal((60, 3000)) * (rng.random((60, 3000)) < 0.01)
    X[:, 7] += mean
    X = X.astype(dtype)
    model = PCA(11, whiten=True).fit(X)
    for rows in np.split(X, [1, 3, 8, 20, 21]):
        assert_allclose(model.transform(sparse.csr_array(rows)), model.transform(rows), atol=100 * oracle.eps(dtype))
