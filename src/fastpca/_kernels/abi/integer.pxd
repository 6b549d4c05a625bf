# What the kernels in ../integer take and return.

from fastpca._kernels.abi.base cimport Kernel, Span, Table, kind_size
from fastpca._kernels.abi.moments cimport MomentsView

# The products of a table's columns with each other, or for a Gram matrix those of its rows. The other axis holds
# the terms of each sum. The terms are cut into parts, and each part has a matrix and sums of its own.
cdef struct ExactProducts:
    Table table
    int kind  # of every column
    bint gram
    Py_ssize_t order, terms, parts
    double* matrix  # the first part's, and in the end the result; only j >= i is meaningful
    double* other_matrices
    double* sums

cdef struct ExactJob:
    const ExactProducts* products
    Py_ssize_t part
    Span terms
    Span left, right  # the block of the matrix; equal for one on the diagonal

cdef struct FinishJob:
    const ExactProducts* products
    Span rows  # of the matrix
    const MomentsView* moments  # takes the means of a scatter matrix; NULL for a Gram matrix

cdef struct IntegerKernels:
    Kernel multiply, finish, center_gram
    int (*speedup)(int kind) noexcept nogil  # over the float64 tile; 0 if there is none for this kind


cdef inline Py_ssize_t most_exact_terms(int kind, Py_ssize_t order) noexcept nogil:
    """So that each entry is below 2 ** 52, and each row's sum below 2 ** 62."""
    cdef long long most = (1LL << (62 - 16 * kind_size(kind))) // max(order, 1024)
    return <Py_ssize_t>min(most, 1LL << 30)
