cimport numpy as cnp
from fastpca._kernels.abi.moments cimport MomentsView, Units

cdef class ProductErrors:
    cdef readonly cnp.ndarray rows
    cdef readonly Py_ssize_t start, stop


cdef class Accumulator:
    cdef readonly cnp.ndarray data
    cdef MomentsView moments
    cdef public double product_error, factor_error
    cdef public ProductErrors product_errors
    cdef cnp.ndarray compensation
    cdef int deferred

    cpdef merge(self, Accumulator other, double halflives=*, bint defer=*)
    cdef _merge(self, Accumulator other, double halflives, bint defer)
    cdef _become(self, Accumulator other)
    cpdef Accumulator whole(self)
    cpdef Accumulator as_scatter(self)
    cdef Accumulator _in_form(self, bint triangular)
    cdef cnp.ndarray _new_matrix(self, bint single, bint last_use)


cdef class Scaling:
    cdef readonly Accumulator accumulator
    cdef readonly double total
    cdef readonly Py_ssize_t constant_count
    cdef readonly bint single
    cdef bint by_deviation
    cdef readonly cnp.ndarray origin, multiplier
    cdef public cnp.ndarray column_scale
    cdef cnp.ndarray data
    cdef Units units

    cpdef cnp.ndarray matrix(self)


cdef Accumulator new_accumulator(Py_ssize_t d, bint diagonal, bint triangular=*)


cpdef Accumulator dense_moments(block, cnp.ndarray weights, bint diagonal=*, precision=*)
