cimport numpy as cnp

from fastpca._kernels.abi.accuracy cimport promised_tolerance
from fastpca._linalg.moments.native cimport Accumulator, Scaling


cpdef double scores_noise(Py_ssize_t d) noexcept
cpdef bint rest_is_resolved(
    Scaling scaling, cnp.ndarray values, Py_ssize_t kept, double product_error, bint one_pass=*
) except -1
cpdef bint deflated_rest_is_resolved(
    Scaling scaling, cnp.ndarray values, cnp.ndarray axes, double error, double rest, bint one_pass
) except -1
cpdef Py_ssize_t first_unresolved(
    Scaling scaling, cnp.ndarray values, cnp.ndarray axes, double error, Py_ssize_t kept, Py_ssize_t possible=*,
    bint one_pass=*, double margin=*,
) except -1
cpdef bint needs_double_scores(Scaling scaling, cnp.ndarray values, cnp.ndarray axes) except -1
cpdef Py_ssize_t zero_noise(
    Scaling scaling, cnp.ndarray values, cnp.ndarray axes, double product_error, double error, double shared=*,
    Py_ssize_t possible=*,
) except -1
cpdef Py_ssize_t zero_scatter_noise(
    Scaling scaling, cnp.ndarray values, cnp.ndarray axes, double error, Py_ssize_t possible
) except -1
cpdef bint stays_within(Accumulator accumulator, Accumulator batch, double decay, cnp.ndarray limits) except -1


cdef inline double allowed_error(double eps, double kappa) noexcept:
    """The relative error that `fit` promises. Past a tenth, an estimate of it cannot be trusted."""
    return min(max(promised_tolerance(eps), 10 * eps * kappa), 0.1)
