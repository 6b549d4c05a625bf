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

# `count` rows of d numbers, their k scores and the k gains, each contiguous and of the kernel's own type.
cdef struct DistanceJob:
    const void* rows  # needed only with a residual_gain
    const void* scores
    const void* gains  # may be NULL
    Py_ssize_t count, d, k
    double residual_gain, trusted_share
    bint rows_are_residuals  # otherwise the squared scores are subtracted from the squared length
    double* out  # NaN for a row in doubt

# out[r] = the d parts of row r's distance along the axes, and then the d parts of that off them.
cdef struct ContributionJob:
    Table table, axes
    Centering centering
    Span rows
    const void* scores  # of these rows; contiguous, and of the kernel's own type
    const double* gains
    double residual_gain
    void* out  # of all the rows
    bint single_out  # otherwise it has the kernel's own type

cdef enum:
    FUSED_AXES = 8  # the most that a ScatterTimesJob takes
    FUSED_COLUMNS = 96  # the fewest

# out = axes @ C.T @ diag(weights) @ C for some centred rows C of a float32 or float64 table with adjacent columns
cdef struct ScatterTimesJob:
    Table table
    Centering centering
    Span rows
    const double* weights  # or NULL
    const double* axes  # `count` contiguous rows, like `out`
    Py_ssize_t count
    double* out

cdef struct GemmKernels:
    Kernel product, centered_copy, scatter_times, contributions
    int (*row_distances)(const DistanceJob* job) noexcept nogil
    Py_ssize_t tile_rows, tile_cols  # tasks are cut at multiples of these
