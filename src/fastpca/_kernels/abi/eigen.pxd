# What the kernels in ../eigen take and return.

from fastpca._kernels.abi.base cimport Kernel, Table

cdef enum:
    SOLVER_ULPS = 4  # error of an eigenvalue from a tridiagonal solver, in eps * the largest
    BAND = 24  # entries beside the diagonal after the first of two reductions; a multiple of every tile's sides
    CHASED_SWEEPS = 4  # whose reflectors are stored, and applied, together
    CHASED_BLOCK = CHASED_SWEEPS * (BAND + CHASED_SWEEPS)

cdef enum Method:
    AUTO
    JACOBI

# What the small eigenvalues must be right to.
cdef enum Accuracy:
    ABSOLUTE  # eps times the largest
    IF_DEFINITE  # their own size, if the matrix is positive definite
    COVARIANCE  # their own size; the matrix is known to be semidefinite, up to rounding
    REFINED_LATER  # the same, or else a larger error for a singular matrix, if a second pass can start from its axes
    OWN_PRECISION  # as COVARIANCE, with no error added that is not relative to each value

cdef enum Triangle:
    BOTH
    LOWER
    UPPER

cdef struct EigenJob:
    Py_ssize_t order, count
    const double* matrix  # both triangles, rows adjacent
    double* values  # the `count` largest, descending
    double* axes  # count x order, or NULL
    int method
    Accuracy accuracy
    double eps  # of the result type
    double error  # set to the absolute error that the solver may have added to each value

# Turns eigenvectors of a tridiagonal matrix into those of the matrix that was reduced to it.
cdef struct BackJob:
    Py_ssize_t order, count
    double* axes  # count x order
    double eps  # of the result type
    Py_ssize_t reflectors, step
    double* matrix  # row m holds reflector m
    const double* tau
    # For each step, a block for each group of sweeps, from the last. It has their reflectors, and then a square
    # with their taus on the diagonal and their inner products below.
    double* chased
    Py_ssize_t chased_blocks
    void* factors  # scratch
    void* rows  # scratch: `rows_step` vectors for each task
    Py_ssize_t rows_step, tasks

cdef struct EigenKernels:
    Kernel eigen
    int (*read_symmetric)(const Table*, int triangle, double* matrix) noexcept nogil
    void (*orient)(double* axis, Py_ssize_t d, double eps) noexcept nogil


cdef inline double tie_factor(Py_ssize_t order) noexcept nogil:
    """Equal entries round alike, so where eigenvalues tie, a tridiagonal solver errs this many times more."""
    return 1 + order / 8.0


cdef inline bint is_semidefinite(const EigenJob* job) noexcept nogil:
    return job.accuracy != ABSOLUTE and job.accuracy != IF_DEFINITE


cdef inline Py_ssize_t chased_groups(Py_ssize_t order, Py_ssize_t step) noexcept nogil:
    """How many groups of sweeps get as far as this step."""
    return (order - 2 - step * BAND) // CHASED_SWEEPS + 1


cdef inline Py_ssize_t chased_steps(Py_ssize_t order, Py_ssize_t group) noexcept nogil:
    return (order - 2 - group * CHASED_SWEEPS) // BAND + 1
