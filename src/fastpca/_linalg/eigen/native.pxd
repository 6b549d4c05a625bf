cimport numpy as cnp

cpdef tuple eigenpairs(cnp.ndarray matrix, Py_ssize_t count, double eps, bint may_refine=*)
cpdef tuple rough_eigenpairs(cnp.ndarray matrix, count=*, bint with_axes=*)
cdef int check_order(Py_ssize_t order) except -1
cpdef cnp.ndarray symmetric_copy(cnp.ndarray array, str name, int triangle=*, tuple item=*)
cpdef double eigen_nanoseconds(double order, double count) noexcept
cdef explain_matrix(int status, matrix, str name, int triangle, tuple item)
