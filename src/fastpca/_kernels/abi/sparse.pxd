# What the kernels in ../sparse take and return.

from libc.stdint cimport int32_t, int64_t

from fastpca._kernels.abi.base cimport Centering, Kernel, Span, Table
from fastpca._kernels.abi.moments cimport MomentsView

# What `sparse_sums` finds for each column: its entries' weight, weighted sum and sum of squares, and largest magnitude.
cdef enum:
    STORED_WEIGHT, STORED_SUM, STORED_SQUARES, STORED_PEAK, COLUMN_SUMS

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
    double* scores  # NULL, or rows x `cols.count` scores to which both products add theirs, and then apply the weights

# out[r] = table[r] * scale[r], padded with zeros to `width`.
cdef struct OperandJob:
    Table table  # of float32 or float64
    const double* scale
    Span rows
    const void* chosen  # unless NULL, `rows` counts places in this list of row numbers
    bint wide
    Py_ssize_t width
    double* out

# One table of sums for each part of the rows, with a row for each of the d columns and one for the scores.
cdef struct PartialSums:
    double* data
    Py_ssize_t parts, part_size, d, width
    Centering centering  # this and the rest are for `finish_product`
    Py_ssize_t outputs
    double* out

cdef struct SparseKernels:
    Kernel sparse_sums, sparse_scatter, sparse_product, sparse_transposed_product, sparse_both_products
    void (*sparse_operand)(const OperandJob*) noexcept nogil
    void (*add_parts)(const PartialSums*, Span rows) noexcept nogil
    void (*finish_product)(const PartialSums*, Span cols) noexcept nogil
    void (*finish_sums)(const PartialSums*) noexcept nogil
    void (*moments_from_sums)(const double* sums, const MomentsView*, double* correction) noexcept nogil


cdef inline Py_ssize_t index_at(const void* indices, bint wide, Py_ssize_t place) noexcept nogil:
    return (<const int64_t*>indices)[place] if wide else (<const int32_t*>indices)[place]
