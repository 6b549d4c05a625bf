# One symmetric eigenproblem, by the kernels or by LAPACK, whichever is faster and keeps the promise.

import numpy as np

from fastpca._linalg.eigen import graded
from fastpca._linalg.eigen import lapack
from fastpca._runtime.errors import check_finite, item_name, raise_not_symmetric

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport fabs

from fastpca._runtime.native cimport call
from fastpca._runtime.native cimport doubles, new_matrix, new_vector, table_of
from fastpca._kernels.abi.base cimport NOT_FINITE, NOT_SYMMETRIC, OK, Table
from fastpca._kernels.abi.eigen cimport AUTO, BOTH, JACOBI, LOWER, SOLVER_ULPS, TRIDIAGONAL, UPPER, EigenJob, tie_factor

cdef enum:
    LAPACK_ORDER = 3500  # above this the matrix is far outside the cache, and LAPACK's blocked reduction wins
    BLEND_ERRORS = 1000  # an axis whose value is under this many errors may blend directions of unlike scales
    MILD_GRADING = 1_000_000_000  # the largest ratio of diagonal entries for `graded`
    EVEN_DIAGONAL = 25  # up to this ratio of diagonal entries, float32 LAPACK keeps a float32 promise

cdef Py_ssize_t JACOBI_ORDER = graded.JACOBI_ORDER


cpdef double eigen_nanoseconds(double order, double count) noexcept:
    return 100 + order * (100 + 3.0 * count + order * (3 + 0.02 * order + 0.025 * count))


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
    cdef int status = eigen_kernels.read_symmetric(&table, triangle, doubles(matrix))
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
            eigen_kernels.orient(doubles(axes) + i * order, order, eps)
    return values, axes, SOLVER_ULPS * DBL_EPSILON * max(fabs(values[0]), fabs(values[count - 1]))


cdef tuple _by_tridiagonal(EigenJob* job, cnp.ndarray matrix, Py_ssize_t count, bint with_axes):
    """Leaves the results in `job` too."""
    job.count, job.method = count, TRIDIAGONAL
    if job.order <= LAPACK_ORDER:
        return _by_kernel(job, matrix, with_axes)
    lapack.check_order(job.order)
    single = job.eps == FLT_EPSILON and not job.semidefinite
    values, axes, job.error = lapack_eigenpairs(matrix, count, job.eps, with_axes, single)
    job.values, job.axes = doubles(values), doubles(axes) if with_axes else NULL
    return values, axes, job.error


cdef EigenJob _job(cnp.ndarray matrix, int method, double eps, bint semidefinite) noexcept:
    cdef EigenJob job
    job.order = job.count = cnp.PyArray_DIM(matrix, 0)
    job.matrix, job.method, job.eps, job.semidefinite = doubles(matrix), method, eps, semidefinite
    job.values, job.axes, job.error = NULL, NULL, 0
    return job


def rough_eigenpairs(cnp.ndarray matrix, count=None):
    """As `eigenpairs`, whatever the error; all of them by default."""
    cdef EigenJob job = _job(matrix, TRIDIAGONAL, DBL_EPSILON, False)
    return _by_tridiagonal(&job, matrix, count or job.order, True)


cdef tuple _by_projections(EigenJob* job, cnp.ndarray matrix, tuple found, Py_ssize_t count, bint may_refine):
    """From all the pairs as `found`, or None where only Jacobi will do."""
    values, axes, error = found
    if values[job.order - 1] < BLEND_ERRORS * error:
        return (values, axes, error * tie_factor(job.order)) if may_refine else None
    start = graded.resolved_count(values, error)
    values, axes, job.error = graded.resolve_tail(matrix, values, axes, start, rough_eigenpairs)
    job.count, job.values, job.axes = count, doubles(values), doubles(axes)
    for i in range(count):
        eigen_kernels.orient(job.axes + <Py_ssize_t>i * job.order, job.order, job.eps)
    return (values, axes, job.error) if eigen_kernels.accurate_enough(job) else None


cpdef tuple eigenpairs(
    cnp.ndarray matrix, Py_ssize_t count, double eps, bint semidefinite=True, bint with_axes=True,
    bint may_refine=False,
):
    """The `count` largest eigenvalues, descending; their axes in rows; and the absolute error the solver added.

    `matrix` is contiguous, float64, finite and exactly symmetric. `eps` is that of the result type. With
    `may_refine`, the caller deals with any variance that the error leaves unresolved.
    """
    cdef EigenJob job = _job(matrix, AUTO, eps, semidefinite)
    if job.order > JACOBI_ORDER:
        found = _by_tridiagonal(&job, matrix, count, with_axes)
        if eigen_kernels.accurate_enough(&job):
            return found
        if count < job.order or not with_axes:
            found = _by_tridiagonal(&job, matrix, job.order, True)
            job.count = count
        if not eigen_kernels.accurate_enough(&job):
            diagonal = matrix.diagonal()
            mild = diagonal.max() <= MILD_GRADING * diagonal[diagonal > 0].min(initial=np.inf)
            found = _by_projections(&job, matrix, found, count, may_refine) if mild else None
        if found is not None:
            return found[0][:count], np.array(found[1][:count]) if with_axes else None, found[2]
        job.method = JACOBI
    job.count = count
    return _by_kernel(&job, matrix, with_axes)


def jacobi_eigenpairs(cnp.ndarray matrix):
    """All eigenvalues and axes of a semidefinite matrix, by Jacobi rotations."""
    cdef EigenJob job = _job(matrix, JACOBI, DBL_EPSILON, True)
    return _by_kernel(&job, matrix, True)[:2]


cdef tuple _by_kernel(EigenJob* job, cnp.ndarray matrix, bint with_axes):
    cdef Py_ssize_t count = job.count
    values, axes = new_vector(count), new_matrix(count, job.order) if with_axes else None
    job.values, job.axes = doubles(values), doubles(axes) if with_axes else NULL
    cdef int status = call(eigen_kernels.eigen, job, eigen_nanoseconds(job.order, count))
    if status != OK:
        explain_matrix(status, matrix, "A", BOTH, ())
    return values, axes, job.error
