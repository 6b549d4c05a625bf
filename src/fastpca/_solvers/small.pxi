# Small arrays in one call, because for them the Python steps of a route cost more than its arithmetic.
#
# Each function returns None for what it does not cover, and the caller then takes the full route.

from fastpca._linalg.moments.precision import FLOAT32
from fastpca._solvers.counting import most_components

cimport numpy as cnp

from fastpca._linalg.batched.native cimport covariance_stack
from fastpca._linalg.moments.native cimport dense_moments
from fastpca._runtime.native cimport Columns, check_ddof, is_single, kind_of, table_of
from fastpca._linalg.moments.native cimport Accumulator, Scaling
from fastpca._kernels.abi.base cimport Table
from fastpca._kernels.abi.moments cimport enough_rows

cdef enum:
    SMALL_ELEMENTS = 1 << 17
    SMALL_PRODUCTS = 1_000_000  # up to here one serial float64 call beats planning threads
    SMALL_COLUMNS = 48  # with more rows than columns, no other route is faster up to here


cdef inline bint _is_small(X, int least_ndim) noexcept:
    return (
        cnp.PyArray_CheckExact(X) and least_ndim <= cnp.PyArray_NDIM(X) <= 2
        and 0 < cnp.PyArray_SIZE(X) <= SMALL_ELEMENTS and kind_of(X) >= 0
    )


def small_moments(X, Py_ssize_t d):
    """Of a table or one row that has `d` columns."""
    if not _is_small(X, 1) or cnp.PyArray_DIM(X, cnp.PyArray_NDIM(X) - 1) != d:
        return None
    return dense_moments(X if cnp.PyArray_NDIM(X) == 2 else X[None], None)


def small_covariance(X, ddof, bint correlation):
    if not _is_small(X, 2):
        return None
    cdef Py_ssize_t d = cnp.PyArray_DIM(X, 1)
    if (cnp.PyArray_DIM(X, 0) + 40) * d * (d + 16) > SMALL_PRODUCTS:
        return None
    return covariance_stack(X, None, check_ddof(ddof), correlation)


def small_solution(X, settings):
    """The covariance route's `Solution`."""
    _, standardize, _, center, ddof, solver = (<tuple>settings)[:6]
    if solver != "auto" or not (X.shape[0] * X.shape[1] <= SMALL_ELEMENTS if type(X) is Columns else _is_small(X, 2)):
        return None
    cdef Table table = table_of(X)
    cdef Py_ssize_t n = table.rows
    if not table.cols <= min(n - 1, <Py_ssize_t>SMALL_COLUMNS) or not enough_rows(n, ddof):
        return None
    if has_column_rules(settings):
        return None
    cdef Accumulator moments = dense_moments(X, None, False, FLOAT32 if is_single(X) else None)
    cdef Scaling scaling = Scaling.__new__(Scaling, moments, n - <double>ddof, is_single(X), center, standardize)
    return solve_scatter(scaling, settings, most_components(settings, n, table.cols), n, X)
