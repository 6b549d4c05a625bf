# What the kernels in ../accuracy take and return.

from libc.float cimport DBL_EPSILON

from fastpca._kernels.abi.moments cimport Units

cdef enum:
    FEW_VALUES_ULPS = 128  # added for a whole axis: equal terms round the same way all through a block of 256 rows

# What rounding may have added to the variances of one model; see noise.pxi.
cdef struct NoiseRule:
    const Units* units
    Py_ssize_t d
    double own, shared, error
    const double* matrix  # the covariance in those units, or NULL until it is asked for
    double largest, group  # 0 at first

cdef enum Verdict:
    REAL
    NOISE
    NEEDS_MATRIX

cdef struct AccuracyKernels:
    double (*noise_variance)(const double* axis, const Units*, Py_ssize_t d, double products) noexcept nogil
    Verdict (*judge_variance)(NoiseRule*, double variance, const double* axis) noexcept nogil


cdef inline double promised_tolerance(double eps) noexcept nogil:
    return 1e-9 if eps < 1e-10 else 1e-4


cdef inline double own_noise(double product_error) noexcept nogil:
    """The share of an axis' column variances that one pass may leave along it."""
    return product_error + FEW_VALUES_ULPS * DBL_EPSILON


cdef inline double shared_noise(double product_error) noexcept nogil:
    """The same, for each of a group of columns that move together."""
    return 2 * product_error
