cimport numpy as cnp

from fastpca._kernels.interface cimport ProductJob


cdef tuple leading_axes(cnp.ndarray rows, cnp.ndarray components, cnp.ndarray means, str name)
cdef int run_products(
    const ProductJob* template, bint projects, tuple leading, rows, components, means, cnp.ndarray out
) except -1
