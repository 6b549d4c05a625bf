# Covariances and PCAs of many small tables: stacks, neighbourhoods and moving windows.

import numpy as np

from fastpca._runtime.errors import (
    check_finite, raise_out_of_range, raise_too_few_rows, raise_unsummable, warn_overflow,
)

cimport numpy as cnp
from cython cimport floating
from libc.math cimport isnan

from fastpca._runtime.native cimport call, parallel_for, run, task_count
from fastpca._linalg.eigen.native cimport eigen_nanoseconds, explain_matrix
from fastpca._runtime.native cimport column_in, doubles, fill_stack, new_matrix, table_of
from fastpca._runtime.native cimport raise_to
from fastpca._kernels.abi.base cimport BAD_INDEX, NOT_CONVERGED, OK, TOO_FEW_ROWS, Span, share, span
from fastpca._kernels.abi.batched cimport StackJob
from fastpca._kernels.abi.eigen cimport BOTH
from fastpca._kernels.abi.moments cimport enough_rows, moments_size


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


cdef tuple _new_pca_results(StackJob* job, cnp.ndarray like, int leading):
    cdef Py_ssize_t d = job.stack.item.cols
    cdef bint single = job.results.single
    if d == 0:
        raise ValueError("X has no columns")
    mean, axes = new_results(like, leading, d, -1, single), new_results(like, leading, job.count, d, single)
    values = new_results(like, leading, job.count, -1, single)
    ratios = new_results(like, leading, job.count, -1, single)
    job.results.mean, job.results.axes = cnp.PyArray_BYTES(mean), cnp.PyArray_BYTES(axes)
    job.results.values, job.results.ratios = cnp.PyArray_BYTES(values), cnp.PyArray_BYTES(ratios)
    return mean, axes, values, ratios


cdef tuple _finish(const StackJob* job, int status, tuple results):
    if status == NOT_CONVERGED:
        explain_matrix(status, None, "X", BOTH, (job.failed,))
    if status != OK:
        raise_out_of_range()
    if job.overflowed:
        warn_overflow("explained_variance")
    return results


cdef inline double _pca_nanoseconds(const StackJob* job, double rows) noexcept:
    cdef Py_ssize_t d = job.stack.item.cols
    return _moments_nanoseconds(rows, d) + eigen_nanoseconds(d, job.count) / (3 if d < 8 else 1)


def batch_pca(cnp.ndarray X, n_components, invalid):
    cdef StackJob job
    start_job(&job, X, invalid)
    cdef Py_ssize_t n = job.stack.item.rows, d = job.stack.item.cols
    if n < 2:
        raise_too_few_rows(n, 1, False)
    job.count = check_count(n_components, "n_components", min(n, d), "min(n, d)")
    results = _new_pca_results(&job, X, cnp.PyArray_NDIM(X) - 2)
    cdef int status = run_stack(batched_kernels.pca_stack, &job, _pca_nanoseconds(&job, n))
    if status != OK:
        index = item_index(X, job.failed)
        check_finite(X[index], "X", None, index)
    return _finish(&job, status, results)


def local_pca(cnp.ndarray points, cnp.ndarray indices, cnp.ndarray offsets, n_components, invalid):
    """`indices` is (m, j), or 1-D with m + 1 valid `offsets` into it."""
    cdef StackJob job
    start_job(&job, points, invalid)
    job.count = check_count(n_components, "n_components", job.stack.item.cols, "d")
    job.neighbors.indices = table_of(indices)
    like = indices
    if offsets is not None:
        job.neighbors.offsets, like = column_in(offsets), offsets[1:]
    job.items = span(0, len(like))
    results = _new_pca_results(&job, like, 1)
    cdef double each = _pca_nanoseconds(&job, cnp.PyArray_SIZE(indices) / max(<double>len(like), 1.0))
    cdef int status = run_stack(batched_kernels.pca_stack, &job, each)
    if status != OK:
        members = indices[job.failed] if offsets is None else indices[offsets[job.failed] : offsets[job.failed + 1]]
        _explain_neighborhood(status, points, members.tolist(), job.failed)
    return _finish(&job, status, results)


cdef _explain_neighborhood(int status, points, list members, Py_ssize_t item):
    for index in members:
        if status == BAD_INDEX and not -1 <= index <= len(points):
            raise ValueError(
                f"neighbors: neighbourhood {item} holds index {index}, which is out of range for {len(points)} "
                f"points (-1 and {len(points)} are padding)"
            )
        if status != BAD_INDEX and 0 <= index < len(points):
            try:
                check_finite(points[index : index + 1], "points")
            except ValueError as error:
                error.locate(index)
                error.args = (*error.args[:3], f", in neighbourhood {item}")
                raise


# Each task starts from the state before its first item, which a quick serial pass leaves in `states`.
cdef struct Fading:
    const StackJob* job
    double* states
    Py_ssize_t state_size, overflowed


cdef int _fade_share(void* plan, Py_ssize_t task, Span items) noexcept nogil:
    cdef Fading* fading = <Fading*>plan
    cdef StackJob job = fading.job[0]
    job.items = items
    job.window.state = fading.states + task * fading.state_size
    cdef int status = run(batched_kernels.rolling, &job)
    raise_to(&fading.overflowed, job.overflowed)
    return status


cdef int _run_fading(StackJob* job, double each) except -1:
    cdef Py_ssize_t task, items = job.items.count, size = 2 + moments_size(job.stack.item.cols, False)
    cdef Py_ssize_t tasks = task_count(each * items, min(items // 16, 2 + 2_000_000 // size))
    cdef int status
    states = new_matrix(tasks, size)
    states.fill(0)
    job.across_lanes = fills_lanes(job)
    cdef StackJob skip = job[0]
    for task in range(1, tasks):
        states[task] = states[task - 1]
        skip.items, skip.window.state = span(share(items, tasks, task, 1).start - 1, 1), doubles(states) + task * size
        status = call(batched_kernels.rolling, &skip, each * items / tasks)
        if status != OK:
            return status
    cdef Fading fading = Fading(job, doubles(states), size, 0)
    status = parallel_for(_fade_share, &fading, job.items, tasks, 1, each * items)
    job.overflowed = fading.overflowed
    return status


cdef void _steady_signs(floating* axes, Py_ssize_t items, Py_ssize_t count, Py_ssize_t d) noexcept:
    """Turn each axis to point the way that the last valid one did."""
    cdef floating* current
    cdef floating* last = NULL
    cdef Py_ssize_t item, i, c
    cdef floating overlap
    for item in range(items):
        current = axes + item * count * d
        if isnan(current[0]):
            continue
        for i in range(count if last != NULL else 0):
            overlap = 0
            for c in range(i * d, (i + 1) * d):
                overlap += current[c] * last[c]
            for c in range(i * d, (i + 1) * d if overlap < 0 else 0):
                current[c] = 0 - current[c]
        last = current


def rolling_pca(
    cnp.ndarray X, n_components, Py_ssize_t window, double halflife, Py_ssize_t step, bint standardize, invalid
):
    """`window` is 0 when `halflife` is used."""
    cdef StackJob job
    start_job(&job, X, invalid)
    cdef Py_ssize_t n = job.stack.item.rows, d = job.stack.item.cols, first = max(window, 1)
    job.count = check_count(n_components, "n_components", min(window, d) if window else d, "min(window, d)")
    job.standardize = standardize
    job.window.length, job.window.step, job.window.halflife = window, step, halflife
    like = X[first - 1 :: step]
    job.items = span(0, len(like))
    results = _new_pca_results(&job, like, 1)
    cdef double each = 3 * _moments_nanoseconds(min(step, n), d) + eigen_nanoseconds(d, job.count) + 300
    cdef int status
    if window:
        # A task starts by summing one whole window, which is quick beside a sixteenth as many solves.
        status = run_stack(batched_kernels.rolling, &job, each, window // step // 16 + 1)
    else:
        status = _run_fading(&job, each)
    if status != OK:
        covered = np.arange(n) % step < window if 0 < window < step else None
        check_finite(X, "X", covered)
    elif job.results.single:
        _steady_signs(<float*>job.results.axes, job.items.count, job.count, d)
    else:
        _steady_signs(<double*>job.results.axes, job.items.count, job.count, d)
    return _finish(&job, status, results)
