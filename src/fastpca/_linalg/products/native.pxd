cimport numpy as cnp

from fastpca._kernels.abi.base cimport Table
from fastpca._kernels.abi.gemm cimport ProductJob

cdef ProductJob plain_job(Table left, Table right, char* out, Py_ssize_t out_stride) noexcept nogil
cdef double product_nanoseconds(const ProductJob* job) noexcept nogil
cdef int run_product(ProductJob* job, bint single) except -1
cdef int share_product(ProductJob* job, bint single) noexcept nogil


cdef tuple leading_axes(cnp.ndarray rows, cnp.ndarray components, cnp.ndarray means, str name)
cdef int run_products(
    const ProductJob* template, bint projects, tuple leading, rows, components, means, cnp.ndarray out
) except -1
