# What the kernels in ../eigen take and return.

from fastpca._kernels.abi.base cimport Kernel, Table

cdef enum:
    SOLVER_ULPS = 4  # error of an eigenvalue from a tridiagonal solver, in eps * the largest

cdef enum Method:
    AUTO
    JACOBI
    TRIDIAGONAL  # whatever its error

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
    double eps  # of the result type
    bint semidefinite  # known to be, up to rounding
    double error  # set to the absolute error that the solver may have added to each value

cdef struct EigenKernels:
    Kernel eigen
    int (*read_symmetric)(const Table*, int triangle, double* matrix) noexcept nogil
    bint (*accurate_enough)(const EigenJob*) noexcept nogil
    void (*orient)(double* axis, Py_ssize_t d, double eps) noexcept nogil


cdef inline double tie_factor(Py_ssize_t order) noexcept nogil:
    """Equal entries round alike, so where eigenvalues tie, a tridiagonal solver errs by up to this many SOLVER_ULPS."""
    return 1 + order / 8.0
