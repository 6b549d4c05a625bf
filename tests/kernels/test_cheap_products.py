"""Float32 and int16 products, and the errors that they report, on data that defeats rounding."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastpca
import oracle
from fastpca._accuracy.native import ErrorBounds
from fastpca._linalg.moments.native import cheap_gram, dense_moments, merged_errors
from fastpca._linalg.moments.precision import FLOAT32, Precision, Products
from fastpca._runtime.native import Columns


def with_outliers(X, rows, size, rng):
    X[rows] = size * rng.choice([-1, 1], X[rows].shape)
    return X


def one_factor(n, d, rng):
    return rng.standard_normal((n, 1)) + 0.3 * rng.standard_normal((n, d))


HARD = {
    "two levels": lambda n, d, rng: rng.choice([-1, 1], (n, d)) * rng.uniform(1, 2, d),
    "flags": lambda n, d, rng: rng.random((n, d)) < rng.uniform(0.01, 0.5, d),
    "rare spikes": lambda n, d, rng: 0.1 * rng.integers(0, 2, (n, d)) + 300 * (rng.random((n, d)) < 0.005),
    "repeated rows": lambda n, d, rng: np.resize(rng.standard_normal((4, d)), (n, d)),
    "sorted levels": lambda n, d, rng: np.sort(rng.integers(0, 3, (n, d)), axis=0) * rng.uniform(1, 2, d) + 100,
    "drift": lambda n, d, rng: rng.standard_normal((n, d)).cumsum(axis=0),
    "an outlier": lambda n, d, rng: with_outliers(one_factor(n, d, rng), [n // 3], 5000, rng),
    "an outlier first": lambda n, d, rng: with_outliers(one_factor(n, d, rng), [1], 1e5, rng),
    "an outlier in each block": lambda n, d, rng: with_outliers(one_factor(n, d, rng), slice(5, n, 256), 4000, rng),
}


def int16(order, run=64, limit=np.inf, first_term=0):
    return Precision(Products.INT16, first_term, run, np.full(order, limit))


def entry_errors(found, exact):
    lengths = np.sqrt(exact.diagonal())
    return np.triu(np.abs(found - exact)) / np.outer(lengths, lengths).clip(min=1e-300)


def assert_bounded(found, errors, exact):
    """Entries stay within six of their standard deviations, and no variance is trusted that misses the promise."""
    random, bias, swallowed, peak, step = errors.rows
    squares = exact.diagonal()
    own = np.maximum(6 * np.sqrt(random), 64 * peak) + bias + swallowed
    rounding = np.outer(step, squares) / 4
    allowed = np.sqrt(np.outer(own, own)) + 6 * np.sqrt(rounding + rounding.T + np.diag(2 * rounding.diagonal()))
    # Rounded means move the rows a little, which matters to an entry of sorted data but not to a small variance.
    allowed += 1e-6 * np.sqrt(np.outer(squares, squares)) + 1e-14 * squares.max()
    assert (np.triu(np.abs(found - exact)) <= allowed).all()

    values, vectors = np.linalg.eigh(found, "U")
    values, axes, d = values[::-1].copy(), vectors.T[::-1].copy(), len(found)
    trusted = np.ones(d, bool)
    trusted[ErrorBounds(errors, np.ones(d), 1).doubtful(values, axes, d, d, values.sum())] = False
    right = np.linalg.eigvalsh(exact)[::-1]
    assert_allclose(values[trusted], right[trusted], rtol=1e-4, atol=1e-14 * right[0])


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize(("n", "d"), [(256, 100), (1000, 70), (10_000, 30), (100_000, 4), (30_001, 13), (5003, 101)])
def test_the_errors_bound_cheap_products(kind, n, d, rng):
    X = HARD[kind](n, d, rng).astype("f4")
    rows = oracle.centred(X)
    wide, exact = np.ascontiguousarray(rows.T, "f4"), rows.T @ rows
    for precision in [FLOAT32, int16(d)] if d >= 48 else [FLOAT32]:
        for table in X, np.asfortranarray(X):
            moments = dense_moments(table, None, False, precision)
            assert moments.products is precision.products
            assert_bounded(moments.covariance(1, False), moments.product_errors, exact)
            assert (np.abs(moments.mean_hi - X.mean(0, "f8")) <= 2e-6 * X.std(0, "f8")).all()
        assert_bounded(*cheap_gram(wide, None, precision), wide.astype("f8") @ wide.astype("f8").T)


@pytest.mark.parametrize(("n", "d"), [(257, 48), (513, 49), (1030, 113), (2050, 289), (700, 401)])
@pytest.mark.parametrize("run", [32, 128])
def test_int16_products_of_every_layout_and_type(n, d, run, rng):
    X = (rng.standard_normal((n, d)) + 3).astype("f2")
    exact = np.cov(X.T.astype("f8"), ddof=n - 1)
    layouts = [X, X.astype("f4"), X.astype(">f4"), np.asfortranarray(X), np.repeat(X, 2, 1)[:, ::2], Columns(list(X.T))]
    found = [dense_moments(table, None, False, int16(d, run)).covariance(1, False) for table in layouts]
    assert entry_errors(found[0], exact).max() < 1.5e-3 / np.sqrt(n)
    for other in found[1:]:
        assert_allclose(other, found[0], rtol=1e-12, atol=1e-10)


@pytest.mark.parametrize("size", [1e-44, 1e-36, 1e-20, 1, 1e20, 1e35, 3e38])
def test_no_integer_sum_overflows(size, rng):
    """Equal columns of equal magnitudes reach the bound of Cauchy and Schwarz."""
    X = np.outer(np.resize([1, -1], 1024), np.full(60, size)).astype("f4")
    X[:, 7] = size
    exact = np.cov(X.T.astype("f8"), ddof=1023)
    found = dense_moments(X, None, False, int16(60, 128)).covariance(1, False)
    assert_allclose(found, exact, rtol=1e-4)
    assert not found[7].any()


@pytest.mark.parametrize("d", [100, 300])
@pytest.mark.parametrize("outliers", [[600], slice(None, None, 1100), slice(None, None, 300)])
def test_blocks_with_coarse_steps_are_left_to_floats(d, outliers, rng):
    X = with_outliers(rng.standard_normal((6000, d)), outliers, 100, rng).astype("f4")
    rows, precision = oracle.centred(X), int16(d, limit=1e-3)
    moments = dense_moments(X, None, False, precision)
    assert moments.weight == len(X) and moments.product_errors.steps.max() <= 1e-6
    assert_bounded(moments.covariance(1, False), moments.product_errors, rows.T @ rows)
    assert_bounded(*cheap_gram(X.T, None, precision), X.T.astype("f8") @ X.astype("f8"))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("row", [0, 700, 4999])
def test_int16_products_report_bad_values(value, row, rng):
    X = rng.standard_normal((5000, 60), "f4")
    X[row, 50] = value
    with pytest.raises(ValueError, match=f"row {row}, column 50"):
        dense_moments(X, None, False, int16(60))


@pytest.mark.parametrize("d", [100, 300])
def test_int16_products_have_the_same_bits_on_any_threads(d, rng):
    X, found = rng.standard_normal((9000, d), "f4"), []
    for threads in 1, 2, 5:
        fastpca.set_num_threads(threads)
        found.append(dense_moments(X, None, False, int16(d)).covariance(1, False).tobytes())
    assert len(set(found)) == 1


def test_repeated_batches_are_independent_only_if_numbered_apart(rng):
    X = rng.standard_normal((512, 60), "f4")
    first, again, later = (dense_moments(X, None, False, int16(60, first_term=term)) for term in (0, 0, 512))
    steps = first.product_errors.steps
    assert_array_equal(merged_errors(first.product_errors, again.product_errors).steps, 2 * steps)
    assert_array_equal(merged_errors(first.product_errors, later.product_errors).steps, steps)
    exact = np.cov(X.T.astype("f8"), ddof=511)
    errors = [(moments.covariance(1, False) - exact).ravel() for moments in (first, later)]
    assert abs(np.corrcoef(errors)[0, 1]) < 0.1
