"""The integer tiles against exact arithmetic. Needs only NumPy, SciPy and pytest."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastpca
from fastpca._linalg.moments.native import dense_moments, exact_gram
from fastpca._runtime.native import Columns

EPS = np.finfo(float).eps
every_type = pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", ">u2"])
LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "frame": lambda X: Columns([column.copy() for column in X.T]),
}


def limits(dtype):
    return (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def random_table(rng, shape, dtype, spread=None):
    low, high = limits(dtype)
    return rng.integers(low if spread is None else max(low, high - spread), high + 1, shape).astype(dtype)


def products(A):
    """A.T @ A as Python integers. BLAS is exact here, because every sum is a whole number below 2 ** 53."""
    A = A.astype(float)
    return (A.T @ A).astype(np.int64).astype(object)


def tolerance(X):
    """A few roundings on the integer tiles, and those of float64 products on a CPU that has none."""
    return EPS * (32 if exact_gram(np.zeros((99, 99), X.dtype), False) is None else 2)


def assert_rounded(found, exact, tolerance):
    sizes = np.sqrt(np.diag(exact))
    assert (np.triu(np.abs(np.triu(found) - exact)) <= tolerance * np.outer(sizes, sizes)).all()


def check_scatter(X, layout=np.asarray):
    n, sums = len(X), X.sum(axis=0, dtype=np.int64).astype(object)
    found = dense_moments(layout(X), None)
    assert found.weight == n and not found.rounded.any()
    assert_rounded(found.scatter, ((n * products(X) - np.outer(sums, sums)) / n).astype(float), tolerance(X))
    for high, low, total, scatter in zip(found.mean_hi[:5], found.mean_lo, sums, np.diag(found.scatter)):
        assert abs(Fraction(high) + Fraction(low) - Fraction(total, n)) <= tolerance(X) * np.sqrt(scatter / n)


def check_gram(X, layout=np.asarray):
    found = exact_gram(layout(X), False)
    if found is None:
        pytest.skip("this CPU has no integer tile for this type")
    n, gram = len(X), products(X.T)
    assert_array_equal(np.triu(found), np.triu(gram).astype(float))
    sums = gram.sum(axis=0)
    centered = (n * n * gram - n * np.add.outer(sums, sums) + sums.sum()) / (n * n)
    assert_rounded(exact_gram(layout(X), True), centered.astype(float), 2 * EPS)


@every_type
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("gram", [False, True])
def test_every_edge_of_a_word_a_tile_and_a_block(dtype, layout, gram):
    rng = np.random.default_rng(0)
    for terms, order in [(64, 24), (65, 25), (66, 48), (67, 49), (257, 50), (1027, 33), (2050, 31)]:
        for spread in (None, 1000):  # 16-bit numbers of the first kind are split into digits
            X = random_table(rng, (terms, order), dtype, spread)
            check_gram(X.T, layout) if gram else check_scatter(X, layout)


def extreme_table(n, dtype):
    low, high = limits(dtype)
    rows = np.arange(n)
    highs = [rows < 0, rows >= 0, rows % 2 == 0, rows % 2 == 1, rows < n // 2, rows == 7, rows != 7, rows % 600 < 300]
    X = np.where(np.transpose(highs), high, low)
    return np.column_stack([X, high - (rows == n - 1), low + rows * (high - low) // n]).astype(dtype)


@every_type
def test_the_extremes_of_each_type(dtype):
    X = np.tile(extreme_table(5000, dtype), 3)
    check_scatter(X)
    for column in X.T[:10]:  # beside its copies, a column decides for itself whether it needs digits
        check_scatter(np.tile(column[:, None], 24))
    check_gram(X.T)


@pytest.mark.parametrize("size", [2040, 2047, 2048, 2049, 2896, 2897])
def test_16_bit_blocks_near_the_limit_of_their_sums(size):
    signs = np.resize([1, -1], 512)
    check_scatter(np.column_stack([30000 + size * signs, 3000 - size * signs] * 12).astype("u2"))


@pytest.mark.parametrize("dtype", ["u1", "i2"])
def test_tables_that_are_cut_into_parts_and_bands(dtype):
    rng = np.random.default_rng(1)
    X = random_table(rng, (700, 530), dtype, 1000)
    X[300, 500] = limits(dtype)[0]  # one band of one block has an outlier
    check_scatter(X)
    check_scatter(random_table(rng, (40_000, 40), dtype))
    check_gram(X.T)


def test_the_bits_do_not_depend_on_how_threads_cut_the_table(monkeypatch):
    X, results = random_table(np.random.default_rng(1), (9000, 530), "u1"), []
    for threads in "123":
        monkeypatch.setenv("FASTPCA_NUM_THREADS", threads)
        results.append(fastpca.covariance(X))
        assert_array_equal(results[-1], results[0])
    assert_allclose(results[0], np.cov(X.T), atol=1e-9)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_more_terms_than_float64_could_sum_exactly(dtype):
    high, n, d = limits(dtype)[1], 9_000_000, 24
    column = np.full(n, high, dtype)
    column[5] -= 1
    X = np.broadcast_to(column[:, None], (n, d))
    assert_allclose(fastpca.covariance(X), np.full((d, d), 1 / n), rtol=1e-14)
    gram = exact_gram(X[:3_000_000].T, False)
    assert gram is None or gram[0, -1] == float(int(high) ** 2 * 2_999_999 + (int(high) - 1) ** 2)


@every_type
@pytest.mark.parametrize("shape", [(500, 40), (40, 500)])
@pytest.mark.parametrize("options", [{}, {"center": False}, {"standardize": True}, {"standardize": "pareto"}], ids=str)
def test_a_fit_is_that_of_the_same_numbers_as_floats(dtype, shape, options):
    X = random_table(np.random.default_rng(2), shape, dtype)
    X[:, 3] = 1
    found, expected = (fastpca.PCA(5, **options).fit(table) for table in (X, X.astype(float)))
    assert_allclose(found.explained_variance_, expected.explained_variance_, rtol=1e-12)
    assert_allclose(found.components_, expected.components_, atol=1e-9)
