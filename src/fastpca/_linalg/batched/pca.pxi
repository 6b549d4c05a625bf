# Covariances and PCAs of many small tables: stacks, groups and neighbourhoods.
#
# The PCA calls take `Options` and return `Parts`, as the stub describes them. `explain(item)` raises the error for
# an item that holds a bad value.

import numpy as np

from fastpca._runtime.checks import check_matrices_fit
from fastpca._runtime.errors import (
    raise_out_of_range, raise_too_few_rows, raise_unsummable, warn_overflow,
)

cimport numpy as cnp

from fastpca._kernels.abi.base cimport NOT_CONVERGED, OK, TOO_FEW_ROWS, kind_size, span
from fastpca._kernels.abi.batched cimport StackJob, is_marked, suits_gram
from fastpca._kernels.abi.eigen cimport BOTH
from fastpca._kernels.abi.moments cimport enough_rows
from fastpca._linalg.eigen.native cimport eigen_nanoseconds, explain_matrix
from fastpca._runtime.native cimport column_in, doubles, fill_stack, table_of

cdef enum:
    LARGE_ITEM = 20_000_000  # multiply-adds
    FEW_ITEMS = 4  # too few to share among the threads


cdef inline double _moments_nanoseconds(double rows, double d) noexcept:
    return 50 + (rows + 8) * (d + 2) * (d + 20) / 50


cpdef covariance_stack(cnp.ndarray X, cnp.ndarray weights, double ddof, bint correlation):
    """`weights` is None or has shape X.shape[:-1]."""
    cdef StackJob job
    start_job(&job, X, "raise")
    cdef Py_ssize_t n = job.stack.item.rows, d = job.stack.item.cols
    job.ddof, job.standardize = ddof, correlation
    if weights is not None:
        fill_stack(&job.weights, weights, 1)
    if (weights is None or n == 0) and not enough_rows(n, max(ddof, <double>correlation)):
        raise_too_few_rows(n, max(ddof, <double>correlation), False)
    out = new_results(X, cnp.PyArray_NDIM(X) - 2, d, d, job.results.single)
    job.results.matrices = cnp.PyArray_BYTES(out)
    cdef int status = run_stack(batched_kernels.covariance_stack, &job, _moments_nanoseconds(n, d))
    if status != OK:
        index = item_index(X, job.failed)
        if status == TOO_FEW_ROWS:
            raise_too_few_rows(weights[index].sum(), ddof, True, index)
        raise_unsummable(X[index], None if weights is None else weights[index], index)
    if job.overflowed:
        warn_overflow("covariance")
    return out


cdef int _start_pca(StackJob* job, cnp.ndarray array, tuple options, Py_ssize_t rows, str limit) except -1:
    """There are at most `rows` components, and `limit` says so."""
    n_components, weights, standardize, center, ddof, invalid = options
    start_job(job, array, invalid)
    job.standardize, job.center, job.ddof = standardize, center, ddof
    job.count = check_count(n_components, "n_components", min(rows, job.stack.item.cols), limit)
    if weights is not None:
        fill_stack(&job.weights, weights, 1)
    return 0


cdef list _new_parts(StackJob* job, cnp.ndarray like, int leading, bint sizes_vary):
    """The results of an item for each place in the first `leading` axes of `like`."""
    cdef Py_ssize_t d = job.stack.item.cols
    cdef bint single = job.results.single
    mean, axes = new_results(like, leading, d, -1, single), new_results(like, leading, job.count, d, single)
    values = new_results(like, leading, job.count, -1, single)
    ratios = new_results(like, leading, job.count, -1, single)
    job.results.mean, job.results.axes = cnp.PyArray_BYTES(mean), cnp.PyArray_BYTES(axes)
    job.results.values, job.results.ratios = cnp.PyArray_BYTES(values), cnp.PyArray_BYTES(ratios)
    scale, weights = None, job.usual_rows
    if job.standardize:
        scale = new_results(like, leading, d, -1, single)
        job.results.scale = cnp.PyArray_BYTES(scale)
    if sizes_vary or job.weights.item.data != NULL:
        weights = new_results(like, leading, 1, -1, False)[..., 0]
        job.results.weights = doubles(weights)
    return [mean, axes, values, ratios, scale, weights, None, ()]


cdef inline double _largest_item(const StackJob* job) noexcept:
    """Measured: from how many multiply-adds a fit of its own repays the time that it takes to start."""
    cdef double work = LARGE_ITEM, size = min(kind_size(job.stack.item.kind), 8)
    if job.neighbors.indices.data != NULL:
        work *= 10  # one thread would gather its rows
    elif job.usual_rows >= 8 * job.stack.item.cols:
        work *= max(size * size / 64, 0.05)  # a fit has quicker products for the narrow types
    return work / 10 if job.items.count < FEW_ITEMS and work > LARGE_ITEM / 10 else work


cdef int _run_items(StackJob* job) except -1:
    """Run the kernel for stacks, groups and listed neighbourhoods."""
    cdef Py_ssize_t rows = job.usual_rows, d = job.stack.item.cols, order = rows if suits_gram(rows, d) else d
    check_matrices_fit(order, 6)
    job.largest_item = _largest_item(job)
    cdef double each = _moments_nanoseconds(rows + d - order, order)
    each += eigen_nanoseconds(order, min(job.count, order)) / (3 if d < 8 else 1)
    return run_stack(batched_kernels.pca_stack, job, each)


cdef list _finish(const StackJob* job, int status, list parts, explain):
    cdef Py_ssize_t item
    if status == NOT_CONVERGED:
        explain_matrix(status, None, "X", BOTH, (job.failed,))
    if status != OK:
        if explain is not None:
            explain(job.failed)
        raise_out_of_range()
    if job.overflowed:
        warn_overflow("explained_variance")
    if job.left_items:
        parts[7] = [item for item in range(job.items.count) if is_marked(job, item)]
    return parts


def batch_pca(cnp.ndarray X, tuple options, explain):
    cdef StackJob job
    cdef Py_ssize_t n = cnp.PyArray_DIM(X, cnp.PyArray_NDIM(X) - 2)
    if n == 0 or (options[1] is None and not enough_rows(n, options[4])):
        raise_too_few_rows(n, options[4], False)
    _start_pca(&job, X, options, n, "min(n, d)")
    parts = _new_parts(&job, X, cnp.PyArray_NDIM(X) - 2, False)
    return _finish(&job, _run_items(&job), parts, explain)


def listed_pca(cnp.ndarray table, cnp.ndarray indices, cnp.ndarray offsets, tuple options, explain):
    """`indices` is (m, j), or 1-D with m + 1 valid `offsets` into it."""
    cdef StackJob job
    _start_pca(&job, table, options, cnp.PyArray_DIM(table, 1), "d")
    job.neighbors.indices = table_of(indices)
    like = indices
    if offsets is not None:
        job.neighbors.offsets, like = column_in(offsets), offsets[1:]
    job.items = span(0, len(like))
    job.usual_rows = cnp.PyArray_SIZE(indices) // max(len(like), 1)
    parts = _new_parts(&job, like, 1, True)
    return _finish(&job, _run_items(&job), parts, explain)
