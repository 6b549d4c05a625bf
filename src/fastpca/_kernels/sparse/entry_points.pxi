# Sums, scatter and products of a matrix in compressed rows, without centring it.
#
# The caller subtracts the mean's share afterwards, which cancels little for a column that is at least half zeros.
# Fuller columns go to the dense kernels instead.

cdef enum:
    SUMS, SCATTER, PRODUCT, TRANSPOSED_PRODUCT, BOTH_PRODUCTS


cdef int _typed(
    int task, const SparseJob* job, const index_t* indices, const value_t* values, Arena* arena
) noexcept nogil:
    if task == SCATTER:
        return _scatter(job, indices, values, arena)
    if task == PRODUCT:
        return _product(PRODUCT, job, indices, values)
    if task == TRANSPOSED_PRODUCT:
        return _product(TRANSPOSED_PRODUCT, job, indices, values)
    if task == BOTH_PRODUCTS:
        return _product(BOTH_PRODUCTS, job, indices, values)
    _sums(job, indices, values)
    return OK


cdef int _sparse(int task, const SparseJob* job, Arena* arena) noexcept nogil:
    if job.wide and job.single:
        return _typed(task, job, <const int64_t*>job.indices, <const float*>job.values, arena)
    if job.wide:
        return _typed(task, job, <const int64_t*>job.indices, <const double*>job.values, arena)
    if job.single:
        return _typed(task, job, <const int32_t*>job.indices, <const float*>job.values, arena)
    return _typed(task, job, <const int32_t*>job.indices, <const double*>job.values, arena)


cdef int sparse_sums(SparseJob* job, Arena* arena) noexcept nogil:
    return _sparse(SUMS, job, arena)


cdef int sparse_scatter(SparseJob* job, Arena* arena) noexcept nogil:
    return _sparse(SCATTER, job, arena)


cdef int sparse_product(SparseJob* job, Arena* arena) noexcept nogil:
    return _sparse(PRODUCT, job, arena)


cdef int sparse_transposed_product(SparseJob* job, Arena* arena) noexcept nogil:
    return _sparse(TRANSPOSED_PRODUCT, job, arena)


cdef int sparse_both_products(SparseJob* job, Arena* arena) noexcept nogil:
    return _sparse(BOTH_PRODUCTS, job, arena)
