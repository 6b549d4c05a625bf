# What the kernels in ../quantized take and return.

from fastpca._kernels.abi.base cimport Centering, Kernel, Span, Table

cdef enum:
    QUANTIZED_TERMS = 512  # in a block, which has one step for each position

# The products of a table's columns with each other, or for a Gram matrix those of its rows. The positions are the
# rows and columns of the matrix, and the other axis of the table holds the terms of each sum.
cdef struct QuantizedJob:
    Table table
    bint gram
    Centering centering  # for a Gram matrix; a scatter centres each block on its own mean
    Py_ssize_t order
    Span terms  # starts at a multiple of QUANTIZED_TERMS
    Py_ssize_t first_term  # numbers the table's first term, so that no two tables need share their random rounding
    Py_ssize_t run  # terms in one int32 sum; a multiple of 4 that divides QUANTIZED_TERMS. Shorter ones round finer.
    bint threaded
    const double* limits  # the largest step that each position may have
    double* matrix  # written for j >= i
    # These have one row for each block of the table:
    char* rejected  # set for a block that is left out, because a step is over its limit or is not finite
    double* steps
    double* means  # only for a scatter

cdef struct QuantizedKernels:
    Kernel multiply
    bint beats_floats
