"""The kernels against SciPy, over shapes that hit every tile edge. Needs only NumPy, SciPy and pytest."""

import ctypes
import mmap
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse

import fastpca
import oracle
from fastpca._linalg.moments.native import dense_moments, exact_gram
from fastpca._linalg.products.native import multiply
from fastpca._runtime.native import Columns
from routes import AXES, both_precisions

# Vectors have 2 to 16 lanes, a tile is 3 vectors by 3 to 8 rows, a block is 256 rows, and a band 528 columns.
WIDTHS = [*range(1, 20), 23, 24, 25, 31, 32, 33, 47, 48, 49, 63, 64, 65, 95, 96, 97, 145]
HEIGHTS = [2, 3, 5, 7, 8, 9, 15, 16, 17, 33, 255, 256, 257, 515]
ELEMENT_TYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "g", ">i2", ">u8", ">f2", ">f4"]


def _inside_nans(X):
    """Any read beyond the table spoils the result."""
    padded = np.full((X.shape[0] + 2, X.shape[1] + 3), np.nan if X.dtype.kind == "f" else 1, X.dtype)
    padded[1:-1, 1:-2] = X
    return padded[1:-1, 1:-2]


LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "padded": _inside_nans,
    "padded Fortran": lambda X: _inside_nans(X.T).T,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
}
every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
both_orders = pytest.mark.parametrize("layout", [LAYOUTS["padded"], LAYOUTS["padded Fortran"]], ids=["C", "Fortran"])


def table(rng, shape, dtype=np.float64):
    return (rng.standard_normal(shape) + rng.uniform(-50, 50, shape[-1])).astype(dtype)


def symmetric(rng, shape, dtype=np.float64):
    A = rng.standard_normal(shape)
    return (A + A.swapaxes(-1, -2)).astype(dtype)


def assert_close(found, expected, dtype):
    assert (found.dtype, found.shape) == (dtype, expected.shape)
    assert np.abs(found - expected).max() <= 100 * oracle.eps(dtype) * np.abs(expected).max()


def check_covariance(X, dtype, weights=None):
    found = fastpca.covariance(X, sample_weight=weights)
    rows = oracle.centred(X, weights)
    counts = np.ones(len(X)) if weights is None else weights
    assert_close(found, (rows.T * counts) @ rows / (counts.sum() - 1), dtype)
    assert np.array_equal(found, found.T)


def check_maps(X, k, dtype, rng):
    """Projects X onto k axes, and then takes it for the scores of k columns."""
    n, d = X.shape
    basis, mean, wide = rng.standard_normal((k, d)), X.mean(axis=0, dtype=float) + 3, X.astype(float)
    for function, operands, expected in [
        (fastpca.project, (basis, mean), (wide - mean) @ basis.T),
        (fastpca.reconstruct, (basis.T, basis[:, 0]), wide @ basis.T + basis[:, 0]),
    ]:
        canvas = np.zeros((n + 1, k + 1), dtype)
        function(X, *operands, out=canvas[:n, :k])
        size = np.abs(wide - mean if function is fastpca.project else wide) @ np.abs(basis.T) + 1
        assert (np.abs(canvas[:n, :k] - expected) <= 20 * oracle.eps(dtype) * size).all(), (function, n, d, k)
        assert not canvas[n].any() and not canvas[:, k].any()


def check_eigh(A, top=None, method="auto"):
    """Of one matrix or a stack."""
    values, vectors = fastpca.eigh(A, top=top, method=method)
    alone = fastpca.eigvalsh(A, top=top, method=method)
    assert values.dtype == vectors.dtype == alone.dtype == A.dtype
    for item in np.ndindex(A.shape[:-2]):
        expected = linalg.eigvalsh(A[item].astype(float))
        limit = 10 * len(expected) * oracle.eps(A.dtype) * np.abs(expected).max()
        for found in values[item], alone[item]:
            assert np.abs(found - expected[-(top or 0) :]).max() <= limit
        oracle.assert_eigenpairs(A[item], values[item], vectors[item])
    oracle.assert_sign_rule(vectors.swapaxes(-1, -2))


def tridiagonal(diagonal, off_diagonal):
    return np.diag(diagonal) + np.diag(off_diagonal, 1) + np.diag(off_diagonal, -1)


def with_eigenvalues(rng, values):
    rotation = linalg.qr(rng.standard_normal((len(values),) * 2))[0]
    A = rotation * values @ rotation.T
    return (A + A.T) / 2


# Each takes an order and a gap, which runs from well apart to below the rounding.
CLOSE_EIGENVALUES = {
    "flat": lambda rng, n, gap: with_eigenvalues(rng, 1 + gap * rng.random(n)),
    "clusters": lambda rng, n, gap: with_eigenvalues(rng, rng.integers(-3, 4, n) + gap * rng.random(n)),
    "one pair": lambda rng, n, gap: with_eigenvalues(rng, np.r_[1 + gap, 1 / np.arange(1, n)]),
    "geometric": lambda rng, n, gap: with_eigenvalues(rng, np.geomspace(1, gap, n)),
    "glued Wilkinson": lambda rng, n, gap: tridiagonal(
        abs(np.arange(n) % 7 - 3), np.where(np.arange(1, n) % 7, 1, gap)
    ),
    "weakly coupled": lambda rng, n, gap: tridiagonal(rng.integers(0, n, n), np.full(n - 1, gap)),
}


@pytest.mark.parametrize("build", CLOSE_EIGENVALUES.values(), ids=CLOSE_EIGENVALUES)
def test_eigh_with_close_eigenvalues(build, rng):
    for gap in 10.0 ** -np.arange(1, 18):
        for order in 5, 21, 70:
            A = build(rng, order, gap)
            for top in None, 2, order // 2:
                check_eigh(A, top)
                check_eigh(np.stack([A] * 7), top)


@pytest.mark.parametrize("gap", [1e-3, 1e-16])
def test_eigh_large_enough_for_threads(gap, rng):
    A = CLOSE_EIGENVALUES["one pair"](rng, 501, gap)
    check_eigh(A)
    check_eigh(A, 30)


def test_textbook_case():
    values, vectors = fastpca.eigh([[5, 3], [3, 5]])
    assert_allclose(values, [2, 8])
    assert_allclose(vectors.T, AXES[::-1])
    model = fastpca.PCA(1).fit_covariance([[5, 3], [3, 5]])
    assert_allclose(model.components_, AXES[:1])
    assert_allclose(model.explained_variance_ratio_, [0.8])
    assert_allclose(model.transform([2, 0]), [np.sqrt(2)])
    assert_allclose(model.inverse_transform(model.transform([2, 0])), [1, 1])


@both_precisions
@both_orders
def test_covariance_at_every_edge(dtype, layout, rng):
    for d in WIDTHS:
        for n in HEIGHTS:
            check_covariance(layout(table(rng, (n, d), dtype)), dtype)


@both_precisions
@both_orders
@pytest.mark.parametrize("weighted", [False, True])
def test_covariance_of_tables_large_enough_for_threads(dtype, layout, weighted, rng):
    for n, d in [(3_000_000 // (d + 20) // (d + 2), d) for d in WIDTHS] + [(70, 529), (40, 1061), (5001, 97)]:
        check_covariance(layout(table(rng, (n + d, d), dtype)), dtype, rng.integers(0, 4, n + d) if weighted else None)


@both_precisions
@both_orders
def test_projection_and_reconstruction_at_every_edge(dtype, layout, rng):
    for d in [*WIDTHS, 300]:
        for k in WIDTHS:
            check_maps(layout(table(rng, (rng.choice([1, *HEIGHTS[:-1]]), d), dtype)), k, dtype, rng)


@both_precisions
@both_orders
@pytest.mark.parametrize(
    ("n", "d", "k"),
    [
        *[(9001, 51, 2), (9001, 3, 50), (1501, 201, 49), (1, 2500, 9), (19, 1100, 530), (9001, 1, 1), (3001, 5, 1)],
        *[(4100, 270, 1), (4100, 270, 7), (1203, 300, 101), (2, 59, 4756), (90, 270, 1390), (70, 2100, 19)],
    ],
)
def test_large_projections(dtype, layout, n, d, k, rng):
    check_maps(layout(table(rng, (n, d), dtype)), k, dtype, rng)


@both_precisions
@every_layout
def test_narrow_products_into_adjacent_results(dtype, layout, rng):
    """Results with no gaps between their rows are stored as whole vectors, and a bad value is found in any place."""
    for d in [*range(1, 10), 16, 17, 40]:
        for k in range(1, 7):
            for n in 1, 9, 67, rng.integers(200, 3000):
                X, basis, mean = layout(table(rng, (n, d), dtype)), rng.standard_normal((k, d)), rng.random(d)
                canvas = np.zeros((n + 16, k), dtype)
                fastpca.project(X, basis, mean, out=canvas[:n])
                limit = 20 * oracle.eps(dtype) * np.abs(X - mean) @ np.abs(basis.T)
                assert (np.abs(canvas[:n] - (X - mean) @ basis.T) <= limit + 1e-6 * (dtype == np.float32)).all()
                assert not canvas[n:].any()
                X[rng.choice([0, n - 1, rng.integers(n)]), rng.integers(d)] = np.inf
                with pytest.raises(ValueError, match="inf"):
                    fastpca.project(X, basis, mean)


@both_orders
def test_products_with_every_part_of_a_centering(layout, rng):
    for _ in range(600):
        n, d, k = (int(2 ** rng.uniform(0, top)) for top in rng.permutation([4, 7, 10]))
        left, right = (
            rng.choice([layout, np.asarray])(table(rng, s, rng.choice(["f4", "f8"]))) for s in [(n, d), (d, k)]
        )
        ours, theirs = tuple(rng.random((3, d))), tuple(rng.random((3, k))) if rng.random() < 0.5 else None
        a = (left - ours[0] - ours[1]) * ours[2]
        b = right if theirs is None else (right - theirs[0] - theirs[1]) * theirs[2]
        add, out = rng.random() < 0.5, np.ones((n, k))
        multiply(left, right, out, left_centering=ours, right_centering=theirs, add=add)
        assert np.abs(out - add - a @ b).max() <= 1e-14 * ((np.abs(a) + 2) @ (np.abs(b) + 2)).max(), (n, d, k)


@both_precisions
def test_stacks_that_are_one_table_or_nearly(dtype, rng):
    X, basis = table(rng, (6, 5, 4, 7), dtype), rng.standard_normal((3, 7))
    for rows in X, X[::2], X[:, :, :1], X[:, :, 1:], X[::-1, ::-1, ::-1], X[..., None, :], X.swapaxes(0, 2), X[:1, :1]:
        assert_close(fastpca.project(rows, basis), rows @ basis.T, dtype)
        out = np.zeros((*rows.shape[:-2], rows.shape[-2] + 1, 3), dtype)
        assert_close(fastpca.project(rows, basis, out=out[..., 1:, :]), rows @ basis.T, dtype)
        assert not out[..., 0, :].any()


@every_layout
@pytest.mark.parametrize("element", ELEMENT_TYPES)
def test_layouts_and_element_types(layout, element, rng):
    kind = np.dtype(element)
    dtype = np.float32 if kind.kind == "f" and kind.itemsize <= 4 else np.float64
    for shape in (3, 2), (37, 19), (700, 35):
        if kind.kind in "iu":
            limits = np.iinfo(kind)
            X = rng.integers(limits.min, limits.max, shape, kind.newbyteorder("="), endpoint=True)
        else:
            X = rng.standard_normal(shape) > 0 if kind.kind == "b" else table(rng, shape)
        X = layout(X.astype(kind))
        check_covariance(X, dtype)
        check_maps(X, 5, dtype, rng)


def test_random_shapes_layouts_and_types(rng):
    """Each kernel serves its own region of these, so the borders lie in combinations."""
    for _ in range(1500):
        n, d, k = (int(2 ** rng.uniform(0, top)) for top in rng.permutation([4, 7, 10.5]))
        kind = np.dtype(rng.choice(["f4", "f8", rng.choice(ELEMENT_TYPES[1:])]))
        dtype = np.float32 if kind.kind == "f" and kind.itemsize <= 4 else np.float64
        X = LAYOUTS[rng.choice(list(LAYOUTS))](rng.uniform(0, 100, (n, d)).astype(kind))
        check_maps(X, k, dtype, rng)
        if n > 4 and d < 200:
            check_covariance(X, dtype, rng.choice([None, 1]) and np.arange(n) % 3)


def _between_guard_pages(size):
    """Bytes with a page on either side that ends the process if it is read."""
    if sys.platform == "win32":
        pytest.skip("needs mprotect")
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for guard in memory[:page], memory[-page:]:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.ctypes.data), ctypes.c_size_t(page), 0) == 0
    return memory[page:-page]


def test_products_read_nothing_beyond_their_operands(rng):
    rooms = [_between_guard_pages(1 << 21) for _ in range(2)]

    def at_an_edge(room, values):
        place = (room[: values.nbytes] if rng.random() < 0.25 else room[-values.nbytes :]).view(values.dtype)
        placed = place.reshape(values.shape, order=rng.choice(["C", "F"]))[:: rng.choice([1, 1, -1])]
        placed[...] = values
        return placed

    for _ in range(4000):
        n, d, k = (int(2 ** rng.uniform(0, top)) for top in rng.permutation([3, 6, 10]))
        element = rng.choice(["f8", "f8", "f4", "f4", "f2", "u1"])
        dtype = np.float32 if element in ("f4", "f2") else np.float64
        X = at_an_edge(rooms[0], rng.integers(1, 9, (n, d)).astype(element))
        basis = at_an_edge(rooms[1], rng.integers(1, 9, (k, d)).astype(rng.choice([dtype, np.float32])))
        expected = X.astype(float) @ basis.T
        assert_array_equal(fastpca.project(X, basis), expected)
        assert_array_equal(fastpca.reconstruct(X, basis.T), expected)


@pytest.mark.parametrize("element", ["u1", "i2"])
def test_integer_tiles_read_nothing_beyond_their_table(element, rng):
    room = _between_guard_pages(1 << 16)
    for _ in range(200):
        values = rng.integers(0, 99, rng.integers(32, 150, 2)).astype(element)
        place = (room[: values.nbytes] if rng.random() < 0.25 else room[-values.nbytes :]).view(element)
        X = place.reshape(values.shape, order=rng.choice(["C", "F"]))[:: rng.choice([1, -1])]
        X[...] = values
        for table in X, Columns(X.T):
            assert_close(dense_moments(table, None).covariance(len(X) - 1, False), np.cov(values.T), np.float64)
            gram = exact_gram(table, False)
            assert gram is None or np.array_equal(np.triu(gram), np.triu(values.astype(float) @ values.T))


def test_every_float16_is_read_exactly():
    X = np.arange(2**16, dtype="u2").view("f2")
    X = X[np.isfinite(X)].reshape(-1, 32)
    for layout in LAYOUTS.values():
        assert_array_equal(fastpca.project(layout(X), np.eye(32)), X.astype("f4"))


@both_precisions
@pytest.mark.parametrize("method", ["auto", "jacobi", "lapack"])
@pytest.mark.parametrize("kind", ["indefinite", "definite", "singular", "negative", "tied"])
def test_eigh_of_every_order(dtype, method, kind, rng):
    for order in WIDTHS:
        A = symmetric(rng, (order, order))
        half = A[: order // 2 + 1]
        if kind == "tied":
            half = linalg.orth(half.T).T
        A = {"indefinite": A, "definite": A @ A.T, "negative": -A @ A.T}.get(kind, half.T @ half).astype(dtype)
        check_eigh(A, None, method)
        check_eigh(A, order // 5 + 1, method)


@pytest.mark.parametrize("order", [4, 5, 9, 24, 25, 64])
def test_unlike_matrices_share_a_batch(order, rng):
    """Lanes split, converge and turn to Jacobi at different times, and must not feel each other."""
    dense, off_diagonal = symmetric(rng, (order, order)), np.eye(order, k=1) + np.eye(order, k=-1)
    scales = np.logspace(-6, 6, order)
    stack = np.array([
        dense, 1e-200 * dense, dense @ dense, np.zeros_like(dense), np.ones_like(dense), np.eye(order)[::-1],
        off_diagonal, np.diag(scales),
        np.diag(np.abs(np.arange(order) - order // 2)) + off_diagonal, np.eye(order) - 1 / order,
        linalg.hilbert(order), (dense @ dense + np.eye(order)) * np.outer(scales, scales),
        linalg.block_diag(dense[:2, :2], dense[2:, 2:]),
    ])  # fmt: skip
    for top in None, 2:
        check_eigh(stack, top)
        places = rng.integers(0, len(stack), 70)
        for alike, mixed in zip(fastpca.eigh(stack, top=top), fastpca.eigh(stack[places], top=top), strict=True):
            assert_array_equal(alike[places], mixed)


@pytest.mark.parametrize("top", [None, 3])
def test_eigh_of_structured_matrices(top):
    wilkinson = np.diag(np.abs(np.arange(-10.0, 11))) + np.eye(21, k=1) + np.eye(21, k=-1)
    glued = linalg.block_diag(*[wilkinson] * 3) + 1e-12 * (np.eye(63, k=1) + np.eye(63, k=-1))
    for A in wilkinson, glued, linalg.hilbert(30), np.zeros((9, 9)), np.ones((9, 9)), np.eye(9)[::-1]:
        for scale in 1, 1e-290, 1e290:
            check_eigh(A * scale, top)
            check_eigh(np.stack([A * scale] * 6), top)


@both_precisions
def test_eigh_of_stacks(dtype, rng):
    for order in [*range(1, 18), 23, 32, 33]:
        for count in 5, 7, 33:
            check_eigh(symmetric(rng, (count, order, order), dtype), None if count == 33 else order // 2 + 1)


@both_precisions
def test_stacks_of_tables(dtype, rng):
    for d in [*range(1, 14), 16, 17, 33]:
        for count, n in (2, 9), (7, 2), (17, 20), (33, 41):
            X = table(rng, (count, n, d), dtype)
            rows = np.stack([oracle.centred(item) for item in X])
            expected = rows.swapaxes(1, 2) @ rows / (n - 1)
            assert_close(fastpca.covariance(X), expected, dtype)
            mean, axes, variances, _ = fastpca.batch_pca(X)
            assert_close(mean, X.mean(axis=1, dtype=float), dtype)
            assert_close(axes.swapaxes(1, 2) * variances[:, None] @ axes, expected, dtype)
            scores = fastpca.project(X, axes, mean)
            assert_close(scores, (X - mean[:, None].astype(float)) @ axes.swapaxes(1, 2), dtype)
            assert_close(fastpca.reconstruct(scores, axes, mean), X, dtype)


@both_precisions
@both_orders
@pytest.mark.parametrize("solver", ["gram", "krylov"])
def test_gram_and_krylov_products(dtype, layout, solver):
    for n, d in [(3, 5), (9, 17), (25, 49), (33, 257), (49, 31), (97, 515)]:
        X = layout((oracle.with_spectrum(0.9 ** np.arange(min(n - 1, d)), n, d) + 5).astype(dtype))
        oracle.assert_model(fastpca.PCA(min(n - 1, 9), solver=solver).fit(X), oracle.by_svd(X))


@both_precisions
def test_sparse_products(dtype, rng):
    for k in [*range(1, 10), 16, 17, 33, 65]:
        X = table(rng, (90, 2 * k), dtype) * (rng.random((90, 2 * k)) < 0.15)
        basis, mean = rng.standard_normal((k, 2 * k)), rng.standard_normal(2 * k)
        assert_close(fastpca.covariance(sparse.csr_array(X)), np.cov(X.T), dtype)
        assert_close(fastpca.project(sparse.csr_array(X), basis, mean), (X - mean) @ basis.T, dtype)
