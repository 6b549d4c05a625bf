# What the kernels in ../clip take and return.

from fastpca._kernels.abi.base cimport Column, Kernel, Span

# Lines of `length` adjacent numbers, copied to `out` without gaps. All numbers are of the kernel's own type.
cdef struct ClipJob:
    const char* data
    Py_ssize_t stride, length
    Span lines
    const void* low  # the bounds of each column
    const void* high
    bint lines_are_columns
    Column indices  # for sparse entries, each of which is a line: their columns, as 32-bit or 64-bit integers
    void* out

cdef struct ClipKernels:
    Kernel clip_dense, clip_entries
