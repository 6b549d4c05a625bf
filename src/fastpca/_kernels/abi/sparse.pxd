# What the kernels in ../sparse take and return.

from fastpca._kernels.abi.base cimport Kernel, Span

# Compressed rows. Offsets and indices are int32 unless `wide`; values are float64 unless `single`.
cdef struct SparseJob:
    const void* offsets
    const void* indices
    const void* values
    bint wide, single
    Py_ssize_t d
    Span rows, cols
    const double* weights  # per row, or NULL
    Py_ssize_t width  # of `operand` and `out`, whose rows are adjacent
    const double* operand
    double* out
    bint single_out  # a product's rows are `cols.count` wide, and may be float32

cdef struct SparseKernels:
    Kernel sparse_sums, sparse_scatter, sparse_product, sparse_transposed_product, sparse_both_products
