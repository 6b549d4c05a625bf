# What the kernels in ../moments take and return.

from libc.math cimport M_LN2, expm1

from fastpca._kernels.abi.base cimport Kernel

cdef enum:
    PRODUCT_ULPS = 32  # error of a float64 scatter entry, in eps * sqrt(S_ii * S_jj); reached on repeated rows
    PLAIN_MERGES = 256  # the roundings of this many add up to about PRODUCT_ULPS at worst; more need a compensation

# The weight, mean and scatter of some rows: a view of `moments_size` consecutive doubles.
cdef struct MomentsView:
    Py_ssize_t d
    bint diagonal  # `scatter` holds only the d diagonal entries
    double* weight
    double* mean_hi  # the mean is mean_hi + mean_lo
    double* mean_lo
    double* scale  # powers of two that keep the squares in range
    double* rounded  # 1 for a floating-point column, 0 for one of integers
    double* scatter  # sum of w * (x_i - mean_i) * scale_i * (x_j - mean_j) * scale_j, for j >= i
    double* triangle  # NULL; or, beside a diagonal, the upper triangular R whose R.T @ R is the whole scatter

cdef struct MergeJob:
    MomentsView target, source
    double decay  # applied to the target's weights first
    double* compensation  # NULL, or `compensation_size` doubles still to be added to the target's weight and scatter
    double loss  # 1 - decay to full precision, and well under 1; needed only with a compensation
    bint fold  # leave in the compensation only what the target's entries cannot hold

# How the columns are put in the units a solver works in: multiplied by `factor`.
cdef struct Units:
    bint center, standardize
    double divisor, eps
    double* factor  # 0 for a constant column
    double* variance
    double* floor  # the variance that rounding the column's values could cause
    double* level  # the error that a rounding shared by the whole row could cause
    int exponent  # a standard deviation in solver units, times 2 ** exponent, is one in the model's

# The covariance, or correlation, of the columns times `units.factor`, which may be NULL for 1.
cdef struct MatrixJob:
    const MomentsView* moments
    const Units* units
    bint correlation
    char* out
    bint single

cdef struct MomentsKernels:
    Kernel merge, write_matrix, triangular_moments
    void (*fold_compensation)(const MomentsView*, double* compensation) noexcept nogil
    void (*write_factor)(const MomentsView*, const Units*, double* rows) noexcept nogil
    void (*choose_units)(const MomentsView*, const double* offset, Units*) noexcept nogil


cdef inline bint enough_rows(double weight, double ddof) noexcept nogil:
    """Weights count rows, and `ddof` needs one row more than itself, give or take their rounding."""
    return weight > 0 if ddof == 0 else weight >= (ddof + 1) * (1 - 1e-6)


cdef inline double faded_share(double halflives) noexcept nogil:
    return -expm1(-M_LN2 * halflives)


cdef inline double exponential_divisor(double weight, double squared_weights) noexcept nogil:
    """The unbiased divisor for exponential weights, as in pandas; 0 for a single row, which leaves only rounding."""
    cdef double divisor = weight - squared_weights / weight
    return divisor if divisor > 1e-13 * weight else 0


cdef inline Py_ssize_t moments_size(Py_ssize_t d, bint diagonal) noexcept nogil:
    return 1 + 4 * d + (d if diagonal else d * d)


cdef inline Py_ssize_t compensation_size(const MomentsView* moments) noexcept nogil:
    """A number for the weight, and one for each entry of the scatter and of any triangle."""
    cdef Py_ssize_t d = moments.d
    return 1 + (d if moments.diagonal else d * d) + (0 if moments.triangle == NULL else d * d)


cdef inline MomentsView moments_at(double* data, Py_ssize_t d, bint diagonal) noexcept nogil:
    cdef MomentsView moments
    moments.d = d
    moments.diagonal = diagonal
    moments.weight = data
    moments.mean_hi = data + 1
    moments.mean_lo = data + 1 + d
    moments.scale = data + 1 + 2 * d
    moments.rounded = data + 1 + 3 * d
    moments.scatter = data + 1 + 4 * d
    moments.triangle = NULL
    return moments


cdef inline Py_ssize_t triangular_size(Py_ssize_t d) noexcept nogil:
    return moments_size(d, True) + d * d


cdef inline MomentsView triangular_at(double* data, Py_ssize_t d) noexcept nogil:
    cdef MomentsView moments = moments_at(data, d, True)
    moments.triangle = data + moments_size(d, True)
    return moments
