# Small arrays in one call, because for them the Python steps of a route cost more than its arithmetic.
#
# Each function returns None for what it does not cover, and the caller then takes the full route.

cimport numpy as cnp

from fastpca._linalg.eigen.native cimport eigenpairs
from fastpca._linalg.batched.native cimport covariance_stack
from fastpca._linalg.moments.native cimport dense_moments
from fastpca._accuracy.native cimport first_unresolved, rest_is_resolved, zero_noise
from fastpca._runtime.native cimport Columns, check_ddof, doubles, is_single, kind_of, table_of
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


def small_update(X, Accumulator accumulator):
    """Merge in a table or row that has the accumulator's columns, deferring as `Moments` does. Returns its number of rows."""
    if accumulator is None or not _is_small(X, 1) or cnp.PyArray_DIM(X, cnp.PyArray_NDIM(X) - 1) != accumulator.moments.d:
        return None
    table = X if cnp.PyArray_NDIM(X) == 2 else X[None]
    accumulator.merge(dense_moments(table, None), 0, True)
    return cnp.PyArray_DIM(table, 0)


def small_covariance(X, ddof, bint correlation):
    if not _is_small(X, 2):
        return None
    cdef Py_ssize_t d = cnp.PyArray_DIM(X, 1)
    if (cnp.PyArray_DIM(X, 0) + 40) * d * (d + 16) > SMALL_PRODUCTS:
        return None
    return covariance_stack(X, None, check_ddof(ddof), correlation)


def small_solution(X, settings):
    """The fields of the covariance route's `Solution`, if its first answer needs no more work."""
    n_components, standardize, _, center, ddof, solver = <tuple>settings
    if solver != "auto" or not (n_components is None or type(n_components) is int):
        return None
    if not (X.shape[0] * X.shape[1] <= SMALL_ELEMENTS if type(X) is Columns else _is_small(X, 2)):
        return None
    cdef Table table = table_of(X)
    cdef Py_ssize_t i, n = table.rows, d = table.cols
    if not d <= min(n - 1, <Py_ssize_t>SMALL_COLUMNS) or (n_components or 0) > d or not enough_rows(n, ddof):
        return None
    cdef Py_ssize_t count = n_components or d
    cdef Accumulator accumulator = dense_moments(X, None, False, True)
    cdef Scaling scaling = Scaling.__new__(Scaling, accumulator, n - <double>ddof, is_single(X), center, standardize)
    if scaling.constant_count:
        return None
    values, axes, error = eigenpairs(scaling.matrix(), count, scaling.units.eps)
    if first_unresolved(scaling, values, axes, error, count) < count:
        return None
    if count < d and not rest_is_resolved(scaling, values, count, accumulator.product_error):
        return None
    zero_noise(scaling, values, axes, accumulator.product_error, error)
    cdef double kept = 0
    for i in range(count):
        kept += doubles(values)[i]
    return scaling, values, axes, scaling.total - kept if count < d else 0.0, "covariance"
