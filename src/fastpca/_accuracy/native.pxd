cimport numpy as cnp
from fastpca._linalg.moments.native cimport Scaling
from fastpca._kernels.abi.accuracy cimport promised_tolerance

cpdef bint rest_is_resolved(Scaling scaling, cnp.ndarray values, Py_ssize_t kept, double product_error) except -1
cpdef Py_ssize_t first_unresolved(
    Scaling scaling, cnp.ndarray values, cnp.ndarray axes, double error, Py_ssize_t kept, double margin=*,
    bint one_pass=*,
) except -1
cpdef Py_ssize_t zero_noise(
    Scaling scaling, cnp.ndarray values, cnp.ndarray axes, double product_error, double error, double shared=*
) except -1


cdef inline double allowed_error(double eps, double kappa) noexcept:
    """The relative error that `fit` promises. Past a tenth, an estimate of it cannot be trusted."""
    return min(max(promised_tolerance(eps), 10 * eps * kappa), 0.1)
