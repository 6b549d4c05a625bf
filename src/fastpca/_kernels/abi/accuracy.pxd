# What the kernels in ../accuracy take and return. docs/numerics.md derives each constant.

from libc.float cimport DBL_EPSILON
from libc.math cimport sqrt

from fastpca._kernels.abi.base cimport Kernel
from fastpca._kernels.abi.moments cimport PRODUCT_ULPS, Units

cdef enum:
    FEW_VALUES_ULPS = 128  # added to a zero variance where equal terms round the same way all through a block
    EVEN_COLUMNS = 10_000  # Up to this ratio of variances, a float64 scatter is finer than any float32 column.
    ALIKE_ROWS = 4  # an outlier makes the other centred rows alike, and their errors then add up
    SKEWED_RANGE = 300  # of variances, beyond which the axes from a Gram matrix are orthonormalised
    SCORE_ULPS = 10  # a float64 score that varies by fewer ulps of its columns is mostly its own rounding

# Eigenpairs of a covariance in solver units, and what is known of their errors.
cdef struct Spectrum:
    const Units* units
    Py_ssize_t d, count
    Py_ssize_t possible  # the numbers of rows and of varying columns allow only this many nonzero variances
    double* values  # descending
    const char* axes  # count x d, in float32 if `single`
    bint single
    double product_error  # of the covariance, as a share of the width of an axis
    double solver_error  # what the eigensolver may have added to each value

cdef struct ConditionJob:
    Py_ssize_t d
    const double* scatter  # d x d, of which the upper triangle is read
    double least  # set to the least eigenvalue of the correlations

cdef struct AccuracyKernels:
    Kernel least_eigenvalue
    Py_ssize_t (*first_unresolved)(const Spectrum*, Py_ssize_t kept, double tolerance) noexcept nogil
    void (*zero_own_noise)(const Spectrum*, double shared_error) noexcept nogil
    void (*zero_input_noise)(const Spectrum*) noexcept nogil
    double (*width_outside)(const Spectrum*) noexcept nogil


cdef inline double promised_tolerance(double eps) noexcept nogil:
    """The relative error of a variance that `fit` promises, for results of this `eps`."""
    return 1e-9 if eps < 1e-10 else 1e-4


cdef inline double one_pass_tolerance(double eps) noexcept nogil:
    """A tenth of what streams, stacks and windows promise, which leaves room for errors that add up."""
    return 1e-7 if eps < 1e-10 else 1e-5


cdef inline double scatter_error() noexcept nogil:
    return PRODUCT_ULPS * DBL_EPSILON


cdef inline double factor_error(Py_ssize_t d, double merges) noexcept nogil:
    """The error of a column of a triangular factor, as a share of its length."""
    return (SCORE_ULPS + sqrt(d + 4 * merges)) * DBL_EPSILON


cdef inline double zero_variance_error(double product_error) noexcept nogil:
    """The share of its width that a scatter may show along an axis that has no variance."""
    return product_error + FEW_VALUES_ULPS * DBL_EPSILON
