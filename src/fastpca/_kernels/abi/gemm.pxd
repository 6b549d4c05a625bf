# What the kernels in ../gemm take and return.

from fastpca._kernels.abi.base cimport Centering, Kernel, Span, Table

# out[rows, cols] = centred left[rows, terms] @ centred right[terms, cols]
cdef struct ProductJob:
    Table left, right
    Centering left_centering, right_centering
    Centering restore  # undone on the result: times scale, plus mean_lo, plus mean_hi
    Span rows, terms, cols
    char* out  # of the kernel's own type, with adjacent columns
    Py_ssize_t out_stride
    bint accumulate

cdef struct GemmKernels:
    Kernel product, centered_copy
