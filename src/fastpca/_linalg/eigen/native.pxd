cimport numpy as cnp

cpdef tuple eigenpairs(
    cnp.ndarray matrix, Py_ssize_t count, double eps, bint semidefinite=*, bint with_axes=*, bint may_refine=*
)
cpdef cnp.ndarray symmetric_copy(cnp.ndarray array, str name, int triangle=*, tuple item=*)
cpdef double eigen_nanoseconds(double order, double count) noexcept
cdef explain_matrix(int status, matrix, str name, int triangle, tuple item)
