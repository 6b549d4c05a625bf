# Runs the QR kernel over a dense block. Each part of the rows gets a triangle, and these are merged in order.
# Also runs the SVD kernel, which solves such a triangle.

import numpy as np

from fastpca._runtime.errors import raise_unsummable

cimport numpy as cnp
from libc.float cimport DBL_EPSILON

from fastpca._kernels.abi.base cimport OK, Span, no_weights, span
from fastpca._kernels.abi.moments cimport MomentsView
from fastpca._kernels.abi.svd cimport SvdJob
from fastpca._kernels.abi.syrk cimport ScatterJob
from fastpca._runtime.native cimport (
    call, column_in, doubles, new_matrix, new_vector, parallel_for, run, table_of, task_count,
)

cdef enum:
    MOST_TRIANGLES = 8

cdef struct QrPlan:
    ScatterJob job
    MomentsView parts[MOST_TRIANGLES]


cdef int _factor_part(void* context, Py_ssize_t part, Span rows) noexcept nogil:
    cdef const QrPlan* plan = <QrPlan*>context
    cdef ScatterJob job = plan.job
    job.rows, job.moments = rows, plan.parts[part]
    return run(moments_kernels.triangular_moments, &job)


def triangular_moments(block, cnp.ndarray weights):
    """The moments of an array or `Columns`, in triangular form."""
    cdef QrPlan plan
    plan.job.table = table_of(block)
    plan.job.weights = no_weights() if weights is None else column_in(weights)
    cdef Py_ssize_t i, n = plan.job.table.rows, d = plan.job.table.cols
    plan.job.left = plan.job.right = span(0, d)
    cdef double nanoseconds = n * d * (d + 80.0) / 30
    cdef Py_ssize_t count = task_count(nanoseconds, min(<Py_ssize_t>MOST_TRIANGLES, n // d, 2 + 1_000_000 // (d * d)))
    parts = [new_accumulator(d, True, True) for _ in range(count)]
    for i in range(count):
        plan.parts[i] = (<Accumulator>parts[i]).moments
    if parallel_for(_factor_part, &plan, span(0, n), count, 1, nanoseconds) != OK:
        raise_unsummable(block, weights)
    for i in range(1, count):
        parts[0].merge(parts[i])
    return parts[0]


def jacobi_svd(cnp.ndarray matrix, double column_error):
    """The squared singular values of a contiguous float64 matrix, descending, and its right singular vectors in rows.

    What is under `column_error` of a column's length counts as zero.
    """
    cdef Py_ssize_t rows = cnp.PyArray_DIM(matrix, 0), d = cnp.PyArray_DIM(matrix, 1), count = min(rows, d)
    values, axes = new_vector(count), new_matrix(count, d)
    cdef SvdJob job = SvdJob(rows, d, doubles(matrix), column_error, count, doubles(values), doubles(axes), DBL_EPSILON)
    if call(svd_kernels.jacobi_svd, &job, 2.0 * count * count * d) != OK:
        raise np.linalg.LinAlgError("the Jacobi rotations did not converge")
    return values, axes
