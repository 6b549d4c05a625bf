"""One symmetric eigenproblem, by the kernels or by LAPACK, whichever is faster and keeps the promise."""

import numpy as np

from fastpca._core import lapack
from fastpca._core.errors import check_finite, item_name, raise_not_symmetric

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport fabs

from fastpca._core.dispatch cimport call, solvers
from fastpca._core.tables cimport doubles, new_matrix, new_vector, table_of
from fastpca._kernels.interface cimport (
    AUTO, BOTH, JACOBI, LOWER, NOT_FINITE, NOT_SYMMETRIC, OK, SOLVER_ULPS, UPPER, EigenJob, Table,
)

cnp.import_array()

cdef enum:
    # Measured crossovers: the orders above which LAPACK's blocked, threaded routines win.
    LAPACK_ORDER_FOR_ALL = 340
    LAPACK_ORDER_FOR_FEW = 640
    EVEN_DIAGONAL = 25  # up to this ratio of diagonal entries, float32 LAPACK keeps a float32 promise


cdef bint lapack_is_faster(Py_ssize_t order, Py_ssize_t count, bint with_axes) noexcept:
    return order > (LAPACK_ORDER_FOR_ALL if with_axes and 2 * count > order else LAPACK_ORDER_FOR_FEW)


cdef double eigen_nanoseconds(Py_ssize_t order, Py_ssize_t count) noexcept:
    return 100 + <double>order * order * (15 + 0.06 * order + 0.2 * count)


cdef explain_matrix(int status, matrix, str name, int triangle, tuple item):
    if status == NOT_FINITE:
        read = np.tril(matrix) if triangle == LOWER else np.triu(matrix) if triangle == UPPER else matrix
        check_finite(read, name, None, item)
        raise ValueError(f"{name} has entries too large for float64")
    if status == NOT_SYMMETRIC:
        raise_not_symmetric(matrix, name, item)
    raise np.linalg.LinAlgError(f"the Jacobi rotations did not converge{' for ' + item_name(item) if item else ''}")


cpdef cnp.ndarray symmetric_copy(cnp.ndarray array, str name, int triangle=BOTH, tuple item=()):
    """A checked, exactly symmetric float64 copy of a square array."""
    cdef Table table = table_of(array)
    cdef cnp.ndarray matrix = new_matrix(table.rows, table.rows)
    cdef int status = solvers.read_symmetric(&table, triangle, doubles(matrix))
    if status != OK:
        explain_matrix(status, array, name, triangle, item)
    return matrix


def lapack_eigenpairs(cnp.ndarray matrix, Py_ssize_t count, double eps, bint with_axes, bint single=False):
    """As `eigenpairs`, whatever the error. With `single`, in float32 if that keeps a float32 promise."""
    cdef Py_ssize_t i, order = len(matrix)
    if single:
        diagonal = matrix.diagonal()
        single = 1e-15 < diagonal.max() <= min(EVEN_DIAGONAL * diagonal.min(), 1e15)
    values, axes = lapack.eigenpairs(matrix.astype(np.float32) if single else matrix, count, with_axes)
    values = values.astype(np.float64)
    if with_axes:
        axes = np.ascontiguousarray(axes, np.float64)
        for i in range(count):
            solvers.orient(doubles(axes) + i * order, order, eps)
    return values, axes, SOLVER_ULPS * DBL_EPSILON * max(fabs(values[0]), fabs(values[count - 1]))


cpdef tuple eigenpairs(
    cnp.ndarray matrix, Py_ssize_t count, double eps, bint semidefinite=True, bint with_axes=True
):
    """The `count` largest eigenvalues, descending; their axes in rows; and the absolute error the solver added.

    `matrix` is contiguous, float64, finite and exactly symmetric. `eps` is that of the result type.
    """
    cdef EigenJob job
    job.order, job.count, job.matrix = cnp.PyArray_DIM(matrix, 0), count, doubles(matrix)
    job.method, job.eps, job.semidefinite = AUTO, eps, semidefinite
    if lapack_is_faster(job.order, count, with_axes):
        lapack.check_order(job.order)
        single = eps == FLT_EPSILON and not semidefinite
        for attempt_axes in [True] if with_axes else [False, True]:
            values, axes, job.error = lapack_eigenpairs(matrix, count, eps, attempt_axes, single)
            job.values, job.axes = doubles(values), doubles(axes) if attempt_axes else NULL
            if solvers.accurate_enough(&job):
                return values, axes if with_axes else None, job.error
        job.method = JACOBI
    return _by_kernel(&job, matrix, with_axes)


def jacobi_eigenpairs(cnp.ndarray matrix):
    """All eigenvalues and axes of a semidefinite matrix, by Jacobi rotations."""
    cdef EigenJob job
    job.order, job.count, job.matrix = len(matrix), len(matrix), doubles(matrix)
    job.method, job.eps, job.semidefinite = JACOBI, DBL_EPSILON, True
    return _by_kernel(&job, matrix, True)[:2]


cdef tuple _by_kernel(EigenJob* job, cnp.ndarray matrix, bint with_axes):
    cdef Py_ssize_t count = job.count
    values, axes = new_vector(count), new_matrix(count, job.order) if with_axes else None
    job.values, job.axes = doubles(values), doubles(axes) if with_axes else NULL
    cdef int status = call(solvers.eigen, job, eigen_nanoseconds(job.order, count))
    if status != OK:
        explain_matrix(status, matrix, "A", BOTH, ())
    return values, axes, job.error
