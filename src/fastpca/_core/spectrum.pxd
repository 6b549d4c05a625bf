cimport numpy as cnp

from fastpca._core.tally cimport Scaling


cpdef bint rest_is_resolved(Scaling scaling, cnp.ndarray values, Py_ssize_t kept, double product_error) except -1
cpdef Py_ssize_t first_unresolved(
    Scaling scaling, cnp.ndarray values, cnp.ndarray axes, double error, Py_ssize_t kept, double margin=*,
    bint one_pass=*,
) except -1
cpdef Py_ssize_t settle(
    Scaling scaling, cnp.ndarray values, cnp.ndarray axes, double product_error, double error
) except -1
