"""The eigensolvers on the spectra and scalings that choose between them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg

import fastpca
import oracle
from fastpca._linalg.eigen.native import rough_eigenpairs

both_precisions = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def with_eigenvalues(rng, values):
    """A few reflections make a dense matrix, far sooner than a QR factorisation would."""
    A = np.diag(np.asarray(values, float))
    for v in rng.standard_normal((4, len(A))):
        v /= np.linalg.norm(v)
        A -= 2 * np.outer(A @ v, v)
        A -= 2 * np.outer(v, v @ A)
    return (A + A.T) / 2


def laplacian(rng, order):
    degrees = np.geomspace(2, 200, order)
    edges = np.triu(rng.random((order, order)) < np.outer(degrees, degrees) / degrees.sum(), 1) + np.eye(order, k=1)
    return np.diag((edges + edges.T).sum(axis=1)) - edges - edges.T


def check(A, top):
    expected = linalg.eigvalsh(A.astype(float))
    limit = 4 * len(A) * np.finfo(A.dtype).eps * np.abs(expected).max()
    values, vectors = fastpca.eigh(A, top=top)
    assert_allclose(values, expected[-top:], rtol=0, atol=limit)
    assert_allclose(fastpca.eigvalsh(A, top=top), expected[-top:], rtol=0, atol=limit)
    oracle.assert_eigenpairs(A, values, vectors)


SPECTRA = {
    "two values": lambda rng, n: with_eigenvalues(rng, rng.integers(1, 3, n)),
    "projector": lambda rng, n: with_eigenvalues(rng, np.arange(n) < n // 8),
    "crowded": lambda rng, n: with_eigenvalues(rng, 1 + 1e-8 * rng.random(n)),
    "geometric": lambda rng, n: with_eigenvalues(rng, np.geomspace(1, 1e-16, n)),
    "equal entries": lambda rng, n: np.ones((n, n)) + np.eye(n),
    "glued": lambda rng, n: np.diag(np.abs(np.arange(n) % 21 - 10.0)) + np.eye(n, k=1) + np.eye(n, k=-1),
    "laplacian": laplacian,
}


@both_precisions
@pytest.mark.parametrize("build", SPECTRA.values(), ids=SPECTRA)
def test_close_eigenvalues(build, dtype, rng):
    for order in 33, 97, 230:
        for top in order, order // 6:
            check(build(rng, order).astype(dtype), top)


@pytest.mark.parametrize(("dtype", "order"), [(np.float64, 1561), (np.float32, 1586)])
def test_reduction_through_a_band(dtype, order, rng):
    spectrum = np.linspace(-1, 2, order)
    A = with_eigenvalues(rng, rng.permutation(spectrum)).astype(dtype)
    values, vectors = fastpca.eigh(A, top=60)
    assert_allclose(values, spectrum[-60:], rtol=50 * np.finfo(dtype).eps)
    oracle.assert_eigenpairs(A, values, vectors)


@pytest.mark.parametrize("order", [20, 60, 200, 400, 700])
def test_the_reported_error_covers_the_zeros_of_an_exact_matrix(order, rng):
    for rows in np.full((1, order), 0.3), rng.integers(-9, 9, (order // 8, order)).astype(float):
        values, _, error = rough_eigenpairs(rows.T @ rows)
        assert np.abs(values[len(rows) :]).max() <= error <= 1e-13 * values[0]


def own_precision_eigenvalues(X):
    """Of X.T @ X, ascending, by LAPACK's Jacobi SVD."""
    values, _, _, scales, _, _ = linalg.lapack.dgejsv(X, joba=2, jobu=3, jobv=3, jobr=0)
    return np.sort(values * scales[0] / scales[1]) ** 2


WIDTHS = {
    "one wide": lambda n: np.r_[1e6, np.ones(n - 1)],
    "few wide": lambda n: np.r_[1e9, 3e8, 1e5, np.ones(n)][:n],
    "wide beside graded": lambda n: np.r_[1e9, np.geomspace(1, 1e-5, n - 1)],
    "two groups": lambda n: np.where(np.arange(n) % 2, 1e-9, 1),
    "three decades": lambda n: np.geomspace(1, 1e-3, n),
    "twelve decades": lambda n: np.geomspace(1e6, 1e-6, n),
    "sixty decades": lambda n: np.geomspace(1, 1e-60, n),
}


@pytest.mark.parametrize("widths", WIDTHS.values(), ids=WIDTHS)
@pytest.mark.parametrize("order", [2, 3, 20, 45, 150])
def test_graded_matrices_keep_their_small_eigenvalues(widths, order, rng):
    X = (rng.standard_normal((3 * order, order)) + rng.standard_normal((3 * order, 1))) * rng.permutation(widths(order))
    A, expected = X.T @ X, own_precision_eigenvalues(X)
    for top in order, order // 4 + 1:
        values, vectors = fastpca.eigh(A, top=top)
        assert_allclose(values, expected[-top:], rtol=1e-9)
        assert_allclose(fastpca.eigvalsh(A, top=top), expected[-top:], rtol=1e-9)
        oracle.assert_eigenpairs(A, values, vectors)


def test_a_repeated_wide_column(rng):
    X = rng.standard_normal((200, 60)) * np.r_[1e7, np.ones(59)]
    doubled = np.c_[X[:, :1], X]
    X[:, 0] *= np.sqrt(2)
    model = fastpca.PCA(10).fit_covariance(doubled.T @ doubled)
    assert_allclose(model.explained_variance_, own_precision_eigenvalues(X)[:-11:-1], rtol=1e-9)


@pytest.mark.parametrize("rank", [3, 70, 119])
def test_a_singular_graded_covariance(rank, rng):
    X = rng.standard_normal((rank, 120)) * np.geomspace(1e5, 1e-5, 120)
    model = fastpca.PCA().fit_covariance(X.T @ X)
    assert model.rank_ == rank
    assert_allclose(model.explained_variance_[:rank], own_precision_eigenvalues(X.T)[::-1], rtol=1e-7)
    oracle.assert_orthonormal(model.components_)


@pytest.mark.parametrize("order", [2, 3, 9])
@pytest.mark.parametrize("scale", [1e-307, 1e-303, 1e306])
def test_entries_near_the_ends_of_the_range(order, scale, rng):
    A = rng.standard_normal((20, order, order))
    A = (A + A.mT) * scale
    for stack in A, A[:1]:
        for matrix, values, vectors in zip(stack, *fastpca.eigh(stack), strict=True):
            oracle.assert_eigenpairs(matrix / scale, values / scale, vectors)


@pytest.mark.parametrize(("dtype", "cond"), [(np.float64, 1e8), (np.float32, 1e5)])
@pytest.mark.parametrize("order", [3, 30])
def test_an_inverse_is_read_as_the_mean_of_its_triangles(dtype, cond, order, rng):
    C = with_eigenvalues(rng, np.geomspace(1, 1 / cond, order)).astype(dtype)
    P = linalg.lu_solve(linalg.lu_factor(C), np.eye(order, dtype=dtype))
    assert not np.array_equal(P, P.T)
    expected = linalg.eigvalsh((P.astype(float) + P.T) / 2)
    limit = 50 * np.finfo(dtype).eps * expected[-1]
    assert_allclose(fastpca.eigvalsh(P), expected, rtol=0, atol=limit)
    assert_allclose(fastpca.eigvalsh([P] * 9)[8], expected, rtol=0, atol=limit)
    assert_allclose(fastpca.PCA(1).fit_covariance(P).explained_variance_, expected[-1], rtol=0, atol=limit)


def test_a_wide_column_does_not_excuse_asymmetry_among_narrow_ones():
    with pytest.raises(ValueError, match="not symmetric"):
        fastpca.eigh([[1e9, 0, 0], [0, 2, 1], [0, 0, 2]])


def test_a_diagonal_matrix_is_solved_exactly(rng):
    diagonal = rng.integers(-3, 4, 100) * 0.1
    values, vectors = fastpca.eigh(np.diag(diagonal))
    assert_array_equal(values, np.sort(diagonal))
    assert_array_equal((vectors * values) @ vectors.T, np.diag(diagonal))
