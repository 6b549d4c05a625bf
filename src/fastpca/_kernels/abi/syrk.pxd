# What the kernels in ../syrk take and return.

from fastpca._kernels.abi.base cimport Centering, Column, Kernel, Span, Table
from fastpca._kernels.abi.moments cimport MomentsView

cdef enum:
    SYRK_DEPTH = 256  # lines in a panel: enough to outweigh adding each tile to the matrix, few enough for the cache
    STRIP_MULTIPLE = 48  # a multiple of every build's strip width

cdef struct ScatterJob:
    Table table
    Column weights  # data is NULL for equal weights
    Span rows
    Span left, right  # the block of the scatter to fill; equal for one on the diagonal
    MomentsView moments
    double* block_squares  # for the float32 kernel; see `add_block_squares`

cdef struct GramJob:
    Table table
    Centering centering
    Span cols
    Span left, right
    double* gram  # rows x rows, added to for j >= i
    double* block_squares

cdef struct SyrkKernels:
    Kernel scatter, gram


cdef inline double scatter_nanoseconds(Py_ssize_t depth, Py_ssize_t order, bint diagonal) noexcept nogil:
    """About how long one core takes to sum `depth` outer products of this order in float64."""
    return depth * (order + 4.0) * (20 if diagonal else order + 20) / 50
