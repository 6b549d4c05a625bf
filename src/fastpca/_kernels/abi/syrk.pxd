# What the kernels in ../syrk take and return.

from fastpca._kernels.abi.base cimport Centering, Column, Kernel, Span, Table
from fastpca._kernels.abi.moments cimport MomentsView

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
