"""Shifting, scaling, reordering and storing a table change the answer only as the mathematics says."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import fastpca
import oracle
from routes import MODELS, SMALL, solve

seeded = settings(max_examples=150, derandomize=True, database=None, deadline=None)
routes = st.sampled_from([*MODELS, *SMALL])
# Small integers shift and scale exactly, and are rich in ties, constant columns and low rank.
tables = arrays(np.int64, st.tuples(st.integers(2, 14), st.integers(1, 9)), elements=st.integers(-9, 9))


def assert_decomposes(route, X, expected, unit=1.0):
    """Axes of tied variances are arbitrary, so this compares the matrix that they rebuild."""
    variances, axes, shares = solve(route, X)
    variances, limit = variances / unit**2, 100 * X.shape[1] * oracle.eps(axes.dtype) * np.abs(expected).max()
    assert_allclose(axes.T * variances @ axes, expected, rtol=0, atol=max(limit, 1e-9 * variances[0]))
    assert_allclose(shares * np.trace(expected), variances, rtol=oracle.tolerance(axes.dtype))
    assert np.count_nonzero(variances) == np.linalg.matrix_rank(expected, 1e-10)
    oracle.assert_orthonormal(axes)
    oracle.assert_sign_rule(axes)


def covariance_of(X):
    return np.atleast_2d(np.cov(X.T))


@seeded
@given(routes, tables, st.integers(-(2**62), 2**62))
def test_shifting_integers(route, X, shift):
    assert_decomposes(route, X + shift, covariance_of(X))


@seeded
@given(routes, tables, st.integers(-(2**30), 2**30), st.integers(-450, 450))
def test_shifting_and_scaling_floats(route, X, shift, exponent):
    assert_decomposes(route, np.ldexp(X + shift, exponent), covariance_of(X), 2.0**exponent)


@seeded
@given(routes, tables, st.randoms(use_true_random=False))
def test_reordering(route, X, random):
    rows, columns = (random.sample(range(size), size) for size in X.shape)
    assert_decomposes(route, X[np.ix_(rows, columns)], covariance_of(X)[np.ix_(columns, columns)])


@seeded
@given(routes, tables, st.sampled_from(["i1", ">i4", "f4", ">f8", "g"]), st.sampled_from("CF"))
def test_element_type_and_layout(route, X, dtype, order):
    assert_decomposes(route, X.astype(dtype, order), covariance_of(X))


@seeded
@given(st.sampled_from(list(MODELS)), tables, st.data())
def test_standardising_forgets_units(route, X, data):
    exponents = data.draw(arrays(int, X.shape[1], elements=st.integers(-900, 900)))
    plain, scaled = (MODELS[route](table, standardize=True) for table in (X, np.ldexp(X, exponents)))
    assert_allclose(scaled.explained_variance_, plain.explained_variance_, rtol=1e-9)


@seeded
@given(st.sampled_from(list(MODELS)), tables, st.data())
def test_weights_repeat_rows(route, X, data):
    weights = data.draw(arrays(int, len(X), elements=st.integers(0, 4)).filter(lambda w: w.sum() > 1))
    expected = MODELS[route](X.repeat(weights, axis=0))
    assert_allclose(MODELS[route](X, weights=weights).explained_variance_, expected.explained_variance_, rtol=1e-9)


@seeded
@given(st.data(), st.integers(1, 10), st.sampled_from([(), (6,)]), st.sampled_from(["auto", "jacobi"]))
def test_eigh_of_any_symmetric_matrix(data, order, leading, method):
    upper = np.triu(data.draw(arrays(float, (order, order), elements=st.floats(-1e150, 1e150, allow_subnormal=False))))
    A = upper + np.triu(upper, 1).T
    values, vectors = fastpca.eigh(np.broadcast_to(A, (*leading, order, order)), method=method)
    values, vectors = values.reshape(-1, order)[-1], vectors.reshape(-1, order, order)[-1]
    assert_array_equal(values, np.sort(values))
    oracle.assert_eigenpairs(A, values, vectors)


@pytest.mark.parametrize("exponent", [-1000, -580, 0, 300, 580, 1000])
@pytest.mark.parametrize("cuts", [[3], [2, 3], [5], [5, 6]])
def test_a_merge_that_rescales_keeps_the_new_rows(exponent, cuts):
    X = np.array([[0, 1], [1, 1], [1, 0], [1, 1], [0, 0], [3, 1], [0, 2.0]])[: cuts[-1] + 1]
    merged, updated = fastpca.Moments(), fastpca.Moments()
    for rows in np.split(np.ldexp(X, exponent), cuts):
        merged.merge(fastpca.Moments().update(rows))
        updated.update(rows)
    assert_allclose([merged.correlation(), updated.correlation()], [np.corrcoef(X.T)] * 2, atol=1e-14)


def test_faded_rows_do_not_hide_much_smaller_new_ones():
    X = np.random.default_rng(0).normal(size=(1000, 2)) @ [[1.0, 0, 1], [0, 1, 1]]
    after_spike = fastpca.Moments(halflife=2).update(1e30 * X[:2]).update(X)
    assert_allclose(after_spike.covariance(), fastpca.Moments(halflife=2).update(X).covariance(), rtol=1e-12)
