# One symmetric eigenproblem, by the kernels or, on request, by LAPACK.

import numpy as np

from fastpca._linalg.eigen import lapack
from fastpca._runtime.errors import check_finite, item_name, raise_not_symmetric

from libc.float cimport DBL_EPSILON

from fastpca._kernels.abi.base cimport NOT_FINITE, NOT_SYMMETRIC, OK, Table
from fastpca._kernels.abi.eigen cimport (
    ABSOLUTE, AUTO, BOTH, COVARIANCE, LOWER, OWN_PRECISION, REFINED_LATER, UPPER, Accuracy, EigenJob,
)
from fastpca._runtime.native cimport call, doubles, new_matrix, new_vector, table_of

cdef enum:
    CHECKED_ORDER = 1000  # a smaller eigenproblem always fits in memory
    EVEN_DIAGONAL = 25  # up to this ratio of diagonal entries, float32 LAPACK keeps a float32 promise


cpdef double eigen_nanoseconds(double order, double count) noexcept:
    return 100 + order * (100 + 3.0 * count + order * (3 + 0.02 * order + 0.025 * count))


cdef explain_matrix(int status, matrix, str name, int triangle, tuple item):
    if status == NOT_FINITE:
        read = np.tril(matrix) if triangle == LOWER else np.triu(matrix) if triangle == UPPER else matrix
        check_finite(read, name, None, item)
        raise ValueError(f"{name} has entries too large for float64")
    if status == NOT_SYMMETRIC:
        raise_not_symmetric(matrix, name, item)
    raise np.linalg.LinAlgError(f"the eigensolver did not converge{' for ' + item_name(item) if item else ''}")


cpdef cnp.ndarray symmetric_copy(cnp.ndarray array, str name, int triangle=BOTH, tuple item=()):
    """A checked, exactly symmetric float64 copy of a square array."""
    cdef Table table = table_of(array)
    cdef cnp.ndarray matrix = new_matrix(table.rows, table.rows)
    cdef int status = eigen_kernels.read_symmetric(&table, triangle, doubles(matrix))
    if status != OK:
        explain_matrix(status, array, name, triangle, item)
    return matrix


cdef int check_order(Py_ssize_t order) except -1:
    if order >= CHECKED_ORDER:
        lapack.check_order(order)
    return 0


def lapack_eigenpairs(cnp.ndarray matrix, Py_ssize_t count, double eps, bint with_axes, bint single):
    """The values and axes of `rough_eigenpairs`. With `single`, in float32 if that keeps a float32 promise."""
    cdef Py_ssize_t i, order = len(matrix)
    if single:
        diagonal = matrix.diagonal()
        single = 1e-15 < diagonal.max() <= min(EVEN_DIAGONAL * diagonal.min(), 1e15)
    values, axes = lapack.eigenpairs(matrix.astype(np.float32) if single else matrix, count, with_axes)
    if with_axes:
        axes = np.ascontiguousarray(axes, np.float64)
        for i in range(count):
            eigen_kernels.orient(doubles(axes) + i * order, order, eps)
    return values.astype(np.float64), axes


cdef tuple solve_eigen(cnp.ndarray matrix, Py_ssize_t count, double eps, Accuracy accuracy, bint with_axes=True):
    """The `count` largest eigenvalues, descending; their axes in rows; and the absolute error the solver added.

    `matrix` is contiguous, float64, finite and exactly symmetric. `eps` is that of the result type. An error of 0
    means that each value has the promised relative accuracy.
    """
    cdef Py_ssize_t order = cnp.PyArray_DIM(matrix, 0)
    check_order(order)
    values, axes = new_vector(count), new_matrix(count, order) if with_axes else None
    cdef EigenJob job = EigenJob(order, count, doubles(matrix), doubles(values), NULL, AUTO, accuracy, eps, 0)
    if with_axes:
        job.axes = doubles(axes)
    cdef int status = call(eigen_kernels.eigen, &job, eigen_nanoseconds(order, count))
    if status != OK:
        explain_matrix(status, matrix, "A", BOTH, ())
    return values, axes, job.error


cpdef tuple eigenpairs(cnp.ndarray matrix, Py_ssize_t count, double eps, bint may_refine=False):
    """`solve_eigen` for a covariance. With `may_refine`, the caller deals with what the error leaves unresolved."""
    return solve_eigen(matrix, count, eps, REFINED_LATER if may_refine else COVARIANCE)


cpdef tuple rough_eigenpairs(cnp.ndarray matrix, count=None, bint with_axes=True):
    """`solve_eigen` to eps times the largest eigenvalue; all of them by default."""
    return solve_eigen(matrix, count or len(matrix), DBL_EPSILON, ABSOLUTE, with_axes)


def jacobi_eigenpairs(cnp.ndarray matrix):
    """All eigenvalues and axes of a semidefinite matrix, each to its own precision."""
    return solve_eigen(matrix, len(matrix), DBL_EPSILON, OWN_PRECISION)[:2]
