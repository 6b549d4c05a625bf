cimport numpy as cnp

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


cdef class RowSums:
    cdef Scaling scaling
    cdef double narrowest, widest  # the variances of the columns that are not constant
    cdef readonly double own_noise  # what rounding adds to the variance along an axis, as a share of its width
    cdef readonly double rounding  # the same, along any axis
    cdef readonly double surely_zero, surely_real  # between these variances, the verdict depends on the axis

    cpdef bint may_hide(self, double variance) noexcept
    cdef bint suits_single_axes(self, double variance) noexcept
    cdef cnp.ndarray gram_errors(self, cnp.ndarray gram, tuple pairs, double product_error)
    cdef bint are_resolved(self, cnp.ndarray values, cnp.ndarray errors, Py_ssize_t count) noexcept
    cdef bint leave_resolved_rest(self, cnp.ndarray values, cnp.ndarray errors, Py_ssize_t count) except -1
