# What the kernels in ../batched take and return.

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY

from fastpca._kernels.abi.base cimport Column, Kernel, Span, Stack, Table, is_narrow_float
from fastpca._kernels.abi.eigen cimport AUTO, BOTH, EigenJob
from fastpca._kernels.abi.neighbors cimport NeighborSearch

cdef enum:
    GRAM_COLUMNS = 12  # up to here a covariance is so small that a Gram matrix gains nothing
    LANE_ORDER = 48  # above this, a stack is solved faster one matrix at a time

# Members of neighbourhood i: row i of a table, or entries offsets[i]:offsets[i + 1] of its only row.
cdef struct Neighbors:
    Table indices
    Column offsets

cdef struct Window:
    Py_ssize_t length, step  # the length is 0 for a window that grows
    double halflife  # of the weights in a window that grows; infinite for equal ones
    double* states  # of a window that grows: `state_size` doubles for each part of the items, from before its first
    double min_periods
    bint pairwise  # NaN is a gap
    const double* gains  # for pairwise moments: a power of two for each column
    Table newest  # the last row of each window

# Results of a stack, C-contiguous, in float32 if `single`. NULL ones are not wanted.
cdef struct Results:
    bint single
    char* mean
    char* values
    char* ratios
    char* axes
    char* matrices
    char* scale
    char* newest  # each window's last row, centred and scaled
    double* weights  # of each item's rows

cdef struct StackJob:
    Stack stack
    Span items
    Py_ssize_t part  # which of the tasks this is
    Py_ssize_t usual_rows  # of an item
    double largest_item  # in multiply-adds; a larger one is left marked for a fit of its own
    Py_ssize_t count  # eigenpairs wanted
    bint across_lanes  # enough items to fill the lanes
    bint keep_going  # fill a bad item with NaN
    bint standardize, center
    int method, triangle
    double ddof
    Stack weights
    Neighbors neighbors
    const NeighborSearch* search
    Window window
    Results results
    Py_ssize_t failed  # set to the item at fault
    bint overflowed  # set if a result was too large to store
    bint left_items  # set if some may be left marked, for fits of their own

cdef struct SignJob:
    char* axes  # items x count x d
    bint single
    Span items
    Py_ssize_t count, d
    Py_ssize_t axis  # the one to turn towards the targets
    Table targets, origins  # a row for each item; the origins' data may be NULL, for zero

cdef struct BatchedKernels:
    Kernel eigen_stack, covariance_stack, pca_stack, rolling, follow_signs, face_targets
    Py_ssize_t (*state_size)(const StackJob*) noexcept nogil
    Py_ssize_t lanes
    void (*write_eigenpairs)(const EigenJob*, const Results*, Py_ssize_t item) noexcept nogil


cdef inline void set_defaults(StackJob* job) noexcept nogil:
    """All that a job has beside its stack and its items: no options, and no results yet."""
    job.part, job.usual_rows, job.largest_item, job.count = 0, job.stack.item.rows, INFINITY, job.stack.item.cols
    job.standardize, job.center, job.ddof, job.method, job.triangle = False, True, 1, AUTO, BOTH
    job.weights.item.data = job.neighbors.indices.data = job.neighbors.offsets.data = NULL
    job.window.pairwise, job.window.states = False, NULL
    job.results = Results(is_narrow_float(job.stack.item.kind), NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
    job.failed, job.overflowed, job.left_items = 0, False, False


cdef inline double result_eps(const Results* results) noexcept nogil:
    return FLT_EPSILON if results.single else DBL_EPSILON


cdef inline bint suits_gram(Py_ssize_t rows, Py_ssize_t d) noexcept nogil:
    return d > GRAM_COLUMNS and 5 * rows <= 4 * d


cdef inline bint is_marked(const StackJob* job, Py_ssize_t item) noexcept nogil:
    """Whether an item is still to be solved. The mark is a first variance below zero."""
    if job.results.single:
        return (<float*>job.results.values)[item * job.count] < 0
    return (<double*>job.results.values)[item * job.count] < 0
