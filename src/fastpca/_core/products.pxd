from fastpca._kernels.interface cimport ProductJob, Table


cdef ProductJob plain_job(Table left, Table right, char* out, Py_ssize_t out_stride) noexcept nogil
cdef double product_nanoseconds(const ProductJob* job) noexcept nogil
cdef int run_product(ProductJob* job, bint single) except -1
cdef int share_product(ProductJob* job, bint single) noexcept nogil
