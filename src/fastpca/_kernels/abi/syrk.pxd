# What the kernels in ../syrk take and return.

from fastpca._kernels.abi.base cimport Centering, Column, Kernel, Span, Table, share
from fastpca._kernels.abi.moments cimport MomentsView

cdef enum:
    SYRK_DEPTH = 256  # lines in a panel: enough to outweigh adding each tile to the matrix, few enough for the cache
    STRIP_MULTIPLE = 48  # a multiple of every build's strip width

# What is known of the error of products cheaper than float64: rows of one number for each row of the matrix.
cdef enum ErrorRow:
    RANDOM  # the variance of the error of the diagonal entry, from float32 sums
    BIAS  # the part of its error that does not average out
    SWALLOWED  # the most it may have lost in blocks where an outlier made a float32 sum drop the other terms
    PEAK  # eps times the most that it gained in one block of float32 products
    STEP  # the square of the largest step of int16 products
    ERROR_ROWS

cdef struct ScatterJob:
    Table table
    Column weights  # data is NULL for equal weights
    Span rows
    Span left, right  # the block of the scatter to fill; equal for one on the diagonal
    MomentsView moments
    # Only the float32 kernel reads these:
    double* errors  # ERROR_ROWS rows, added to
    Py_ssize_t first_term  # numbers the table's first term, so that no two tables need share their dithering

cdef struct GramJob:
    Table table
    Centering centering
    Span cols
    Span left, right
    double* gram  # rows x rows, added to for j >= i
    double* errors  # as above
    Py_ssize_t first_term

cdef struct SyrkKernels:
    Kernel scatter, gram


cdef inline double scatter_nanoseconds(Py_ssize_t depth, Py_ssize_t order, bint diagonal) noexcept nogil:
    """About how long one core takes to sum `depth` outer products of this order in float64."""
    return depth * (order + 4.0) * (20 if diagonal else order + 20) / 50


cdef inline Py_ssize_t triangle_size(Py_ssize_t side) noexcept nogil:
    return side * (side + 1) // 2


cdef inline void locate_square(
    Py_ssize_t order, Py_ssize_t bands, Py_ssize_t index, Span* left, Span* right
) noexcept nogil:
    """One of the `triangle_size(bands)` squares that cover a triangle. The halves on the diagonal come last."""
    cdef Py_ssize_t i = index, j = 1
    while j < bands and i >= j:
        i, j = i - j, j + 1
    left[0] = share(order, bands, i, STRIP_MULTIPLE)
    right[0] = share(order, bands, j if j < bands else i, STRIP_MULTIPLE)
