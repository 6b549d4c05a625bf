cimport numpy as cnp
from fastpca._kernels.abi.base cimport Kernel
from fastpca._kernels.abi.batched cimport StackJob

cdef int start_job(StackJob* job, cnp.ndarray array, invalid) except -1
cdef cnp.ndarray new_results(cnp.ndarray like, int leading, Py_ssize_t rows, Py_ssize_t cols, bint single)
cdef int run_stack(Kernel kernel, StackJob* job, double each, Py_ssize_t shortest=*) except -1
cdef tuple item_index(cnp.ndarray array, Py_ssize_t item)
cdef Py_ssize_t check_count(count, str name, Py_ssize_t most, str limit) except -1
cdef bint fills_lanes(const StackJob* job) noexcept nogil


cpdef covariance_stack(cnp.ndarray X, cnp.ndarray weights, double ddof, bint correlation)
