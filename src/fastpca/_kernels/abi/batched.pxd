# What the kernels in ../batched take and return.

from libc.float cimport DBL_EPSILON, FLT_EPSILON

from fastpca._kernels.abi.base cimport Column, Kernel, Span, Stack, Table
from fastpca._kernels.abi.eigen cimport EigenJob

cdef enum:
    LANE_ORDER = 48  # above this, a stack is solved faster one matrix at a time

# Members of neighbourhood i: row i of a table, or entries offsets[i]:offsets[i + 1] of its only row.
cdef struct Neighbors:
    Table indices
    Column offsets

cdef struct Window:
    Py_ssize_t length, step  # length 0 for exponential weights
    double halflife
    double* state  # for exponential weights: rows seen, sum of squared weights, then their moments

# Results of a stack, C-contiguous, in float32 if `single`. NULL ones are not wanted.
cdef struct Results:
    bint single
    char* mean
    char* values
    char* ratios
    char* axes
    char* matrices

cdef struct StackJob:
    Stack stack
    Span items
    Py_ssize_t count  # eigenpairs wanted
    bint across_lanes  # enough items to fill the lanes
    bint keep_going  # fill a bad item with NaN
    bint standardize
    int method, triangle
    double ddof
    Stack weights
    Neighbors neighbors
    Window window
    Results results
    Py_ssize_t failed  # set to the item at fault
    bint overflowed  # set if a result was too large to store

cdef struct BatchedKernels:
    Kernel eigen_stack, covariance_stack, pca_stack, rolling
    void (*write_eigenpairs)(const EigenJob*, const Results*, Py_ssize_t item) noexcept nogil


cdef inline double result_eps(const Results* results) noexcept nogil:
    return FLT_EPSILON if results.single else DBL_EPSILON
