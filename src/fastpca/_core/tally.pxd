cimport numpy as cnp

from fastpca._kernels.interface cimport Moments, Units


cdef class Tally:
    cdef readonly cnp.ndarray data
    cdef Moments moments
    cdef public double product_error
    cdef readonly cnp.ndarray column_errors
    cdef cnp.ndarray carry
    cdef int deferred

    cpdef merge(self, Tally other, double halflives=*, bint defer=*)
    cdef _merge(self, Tally other, double halflives, bint defer)
    cdef _become(self, Tally other)
    cpdef Tally whole(self)
    cdef cnp.ndarray squares(self)
    cdef cnp.ndarray _new_matrix(self, bint single, bint last_use)


cdef class Scaling:
    cdef readonly Tally tally
    cdef readonly double total
    cdef readonly Py_ssize_t constant_count
    cdef readonly bint single
    cdef cnp.ndarray data
    cdef Units units

    cpdef cnp.ndarray matrix(self)


cdef Tally new_tally(Py_ssize_t d, bint diagonal)
