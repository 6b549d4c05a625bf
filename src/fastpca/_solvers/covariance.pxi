# From a scatter to the answer: its eigenpairs, and a closer look at those that it does not resolve.
#
# Small tables, large ones and streams all end here. It is compiled because on a small table its steps in Python would
# cost more than their arithmetic.

from functools import partial

import numpy as np

from fastpca._accuracy import scores
from fastpca._accuracy.native import product_bounds
from fastpca._linalg.products.native import multiply
from fastpca._solvers import polish, refinement, svd
from fastpca._solvers.counting import must_be_resolved, truncate
from fastpca._solvers.problem import Solution
from fastpca._solvers.repair import repair_all, repair_leading

cimport numpy as cnp

from fastpca._accuracy.native cimport (
    deflated_rest_is_resolved, first_unresolved, needs_double_scores, rest_is_resolved, zero_noise,
    zero_scatter_noise,
)
from fastpca._linalg.eigen.native cimport eigenpairs
from fastpca._linalg.moments.native cimport Scaling
from fastpca._runtime.native cimport doubles, new_record

cdef double LEAK_RANGE = scores.LEAK_RANGE


cpdef tuple varying_eigenpairs(Scaling scaling, cnp.ndarray matrix, Py_ssize_t count, bint may_refine=False):
    """Constant columns are left out, and come back as exact unit axes."""
    if not scaling.constant_count:
        return eigenpairs(matrix, count, scaling.units.eps, may_refine)
    varying, constant = np.flatnonzero(scaling.factor), np.flatnonzero(scaling.factor == 0)
    found = min(count, len(varying))
    values, axes, error = np.zeros(count), np.zeros((count, len(matrix))), 0.0
    if found:
        pairs = eigenpairs(matrix.take(varying, 0).take(varying, 1), found, scaling.units.eps, may_refine)
        values[:found], axes[:found, varying], error = pairs
    axes[np.arange(found, count), constant[: count - found]] = 1
    return values, axes, error


cdef double _rest(Scaling scaling, cnp.ndarray matrix, tuple pairs, bint one_pass) except? -1:
    """The variance outside these eigenpairs, or -1 if the matrix does not resolve it."""
    values, axes, error = pairs
    cdef double rest = scaling.total
    cdef Py_ssize_t i, count = cnp.PyArray_DIM(values, 0)
    if rest_is_resolved(scaling, values, count, scaling.accumulator.product_error, one_pass):
        for i in range(count):
            rest -= doubles(values)[i]
        return rest
    # The total of a few wide columns cancels. Projecting their axes out of the matrix twice also removes its rounding.
    deflated = matrix - multiply(multiply(matrix, axes.T), axes)
    rest = (deflated.diagonal() - np.einsum("ij,ij->j", axes, multiply(axes, deflated))).sum()
    return rest if deflated_rest_is_resolved(scaling, values, axes, error, rest, one_pass) else -1


cdef inline bint _may_leak(cnp.ndarray values, Py_ssize_t rank) noexcept:
    return rank > 0 and doubles(values)[rank - 1] < LEAK_RANGE * doubles(values)[0]


cdef inline _remove_leaks(Scaling scaling, cnp.ndarray values, cnp.ndarray axes, Py_ssize_t rank):
    if _may_leak(values, rank):
        polish.remove_leaks(values[:rank], axes, partial(multiply, right=scaling.matrix()))


cpdef solve_scatter(Scaling scaling, settings, Py_ssize_t most, Py_ssize_t rows, table):
    """Keeps at most `most` components. `table` holds the `rows` that have weight, or is None if they are gone."""
    cdef Py_ssize_t d = scaling.accumulator.moments.d
    cdef Py_ssize_t possible = min(rows - scaling.units.center, d - scaling.constant_count), checked = d
    cdef bint one_pass = table is None
    cdef cnp.ndarray matrix = scaling.matrix()
    cdef double rest
    rule = (<tuple>settings)[0]
    # A stream has kept the errors of its cheap products within the promise as it went.
    bounds = None if one_pass or scaling.accumulator.product_errors is None else product_bounds(scaling)
    if type(rule) is int and most < possible:
        values, axes, error = pairs = varying_eigenpairs(scaling, matrix, most, not one_pass)
        if first_unresolved(scaling, values, axes, error, most, possible, one_pass) == most:
            rest = _rest(scaling, matrix, pairs, one_pass)
            if bounds is not None and not repair_leading(table, scaling, bounds, values, axes, rest, possible):
                return solve_scatter(refinement.in_float64(table, settings), settings, most, rows, table)
            if rest >= 0 and zero_noise(scaling, values, axes, 0, 0, 0, possible) == most:
                _remove_leaks(scaling, values, axes, most)
                return new_record(Solution, (scaling, values, axes, rest, "covariance"))
            if bounds is not None:
                matrix = scaling.matrix()  # The repair may have corrected it.

    values, axes, error = varying_eigenpairs(scaling, matrix, d, not one_pass)
    if rule is not None and most < possible or type(rule) is float:
        checked = must_be_resolved(settings, values, scaling, most, scaling.accumulator.product_error)
    if bounds is not None:
        if not repair_all(table, scaling, bounds, (values, axes, error), checked, possible):
            return solve_scatter(refinement.in_float64(table, settings), settings, most, rows, table)
        rank = np.count_nonzero(values)
        # Leaks into an axis along which columns cancel can be measured only against float64 products.
        if _may_leak(values, rank) and needs_double_scores(scaling, values, axes):
            return solve_scatter(refinement.in_float64(table, settings), settings, most, rows, table)
        _remove_leaks(scaling, values, axes, rank)
    elif first_unresolved(scaling, values, axes, error, checked, possible, one_pass) == checked:
        _remove_leaks(scaling, values, axes, zero_noise(scaling, values, axes, 0, 0, 0, possible))
    elif not one_pass:
        return refinement.solve(table, settings, scaling, (values, axes, error), most, possible)
    elif scaling.accumulator.moments.triangle != NULL:
        error = scaling.accumulator.factor_error
        return svd.solve_rows(scaling.rows(), settings, scaling, most, rows, "covariance", error)
    else:
        zero_scatter_noise(scaling, values, axes, error, possible)
    if most == d and (rule is None or type(rule) is int):
        return new_record(Solution, (scaling, values, axes, 0.0, "covariance"))
    return truncate(settings, scaling, values, axes, most, "covariance", possible)
