# The verdicts of _kernels/accuracy on a model's eigenpairs. Everything is in a `Scaling`'s units.
#
# `error` is what the eigensolver may have added to each value. `possible` is how many variances the numbers of rows
# and of varying columns allow to be nonzero; if it is negative, only the columns are counted.

import numpy as np

cimport numpy as cnp
from libc.float cimport DBL_EPSILON

from fastpca._kernels.abi.accuracy cimport (
    SCORE_ULPS, Spectrum, factor_error, one_pass_tolerance, promised_tolerance, zero_variance_error,
)
from fastpca._linalg.moments.native cimport Scaling
from fastpca._runtime.native cimport doubles

cdef double SINGLE_SCORES = 1e-7  # of the width; float32 scores with less variance may be off by over 1e-3
cdef double FEW_ROWS_MARGIN = 1000  # Factoring a singular matrix magnifies its errors, and no zero is measured here.
cdef double MIXING_LIMIT = 1e-7  # see `rounding_may_swamp`


def tolerance(double eps):
    return promised_tolerance(eps)


cpdef double scores_noise(Py_ssize_t d) noexcept:
    """The variance that float64 rounding adds to scores, as a share of the width of their axis."""
    return (4 + d / 4.0) * DBL_EPSILON * DBL_EPSILON


def householder_error(Py_ssize_t order):
    """The error that a QR factorisation leaves in a column, as a share of its length."""
    return factor_error(order, 0)


cdef inline double _tolerance(Scaling scaling, bint one_pass) noexcept:
    return one_pass_tolerance(scaling.units.eps) if one_pass else promised_tolerance(scaling.units.eps)


cdef Spectrum _spectrum(
    Scaling scaling, cnp.ndarray values, cnp.ndarray axes, double error, Py_ssize_t possible
) except *:
    """`values` is float64, and both arrays are contiguous."""
    cdef Py_ssize_t d = scaling.accumulator.moments.d, count = cnp.PyArray_DIM(values, 0)
    if cnp.PyArray_DIM(axes, 0) < count:
        raise ValueError("each variance needs an axis")
    return Spectrum(
        &scaling.units, d, count, d - scaling.constant_count if possible < 0 else possible, doubles(values),
        cnp.PyArray_BYTES(axes), cnp.PyArray_ITEMSIZE(axes) == 4, scaling.accumulator.product_error,
        error,
    )


cpdef bint rest_is_resolved(
    Scaling scaling, cnp.ndarray values, Py_ssize_t kept, double product_error, bint one_pass=False
) except -1:
    """Whether the total minus the first `kept` values leaves enough digits for the noise variance."""
    cdef Py_ssize_t i
    cdef double rest = scaling.total
    for i in range(kept):
        rest -= doubles(values)[i]
    return product_error * scaling.total <= _tolerance(scaling, one_pass) * rest


cpdef bint deflated_rest_is_resolved(
    Scaling scaling, cnp.ndarray values, cnp.ndarray axes, double error, double rest, bint one_pass
) except -1:
    """The same for a `rest` that is the trace of the covariance with these axes projected out of it."""
    cdef Spectrum spectrum = _spectrum(scaling, values, axes, error, -1)
    cdef double bound = spectrum.product_error * accuracy_kernels.width_outside(&spectrum)
    cdef double least = spectrum.values[spectrum.count - 1]
    return least > 0 and bound + spectrum.count * error * (error / least) <= _tolerance(scaling, one_pass) * rest


cpdef Py_ssize_t first_unresolved(
    Scaling scaling, cnp.ndarray values, cnp.ndarray axes, double error, Py_ssize_t kept, Py_ssize_t possible=-1,
    bint one_pass=False, double margin=1,
) except -1:
    """The first of `kept` variances whose error, times `margin`, may miss the promise; or else `kept`."""
    cdef Spectrum spectrum = _spectrum(scaling, values, axes, error, possible)
    if spectrum.possible < spectrum.d - scaling.constant_count and not one_pass:
        margin = max(margin, FEW_ROWS_MARGIN)
    return accuracy_kernels.first_unresolved(&spectrum, kept, _tolerance(scaling, one_pass) / margin)


def rounding_may_swamp(Scaling scaling, cnp.ndarray axes, double least=float("inf")):
    """Whether the rounding of the scores along these axes may reach the narrowest column's variance, or `least`.

    That takes a wide column that others repeat. Measuring scores then cannot keep the narrow axes free of it, and a
    narrow axis that is tilted towards the wide columns shows a part of their floor too.
    """
    variance, squares = scaling.variance, np.square(axes)
    narrowest = variance[variance > 0].min(initial=least)
    with np.errstate(over="ignore", invalid="ignore"):
        tilt = (SCORE_ULPS * DBL_EPSILON) ** 2 * np.einsum("ij,j->i", squares, variance).max(initial=0) / narrowest
        floor = np.einsum("ij,j->i", squares, scaling.floor).max(initial=0)
        return tilt > MIXING_LIMIT or tilt * floor > MIXING_LIMIT * narrowest


cpdef bint needs_double_scores(Scaling scaling, cnp.ndarray values, cnp.ndarray axes) except -1:
    """Whether float32 axes and products would leave some nonzero variance's scores too coarse to whiten."""
    cdef Py_ssize_t last = cnp.PyArray_DIM(values, 0) - 1
    while last > 0 and doubles(values)[last] == 0:
        last -= 1
    if doubles(values)[last] >= SINGLE_SCORES * scaling.total:
        return False
    axes = axes[: last + 1]
    return (values[: last + 1] < SINGLE_SCORES * np.einsum("ij,ij,j->i", axes, axes, scaling.variance)).any()


cpdef Py_ssize_t zero_noise(
    Scaling scaling, cnp.ndarray values, cnp.ndarray axes, double product_error, double error, double shared=0,
    Py_ssize_t possible=-1,
) except -1:
    """In place: set the variances that are noise to 0, put them last, and apply the sign rule. Returns the rank.

    Our own arithmetic has left `product_error` of an axis' width, and `shared` of its reach.
    """
    cdef Spectrum spectrum = _spectrum(scaling, values, axes, error, possible)
    cdef Py_ssize_t i, rank = 0
    cdef bint in_order = True
    spectrum.product_error = product_error
    accuracy_kernels.zero_own_noise(&spectrum, shared)
    accuracy_kernels.zero_input_noise(&spectrum)
    for i in range(spectrum.count):
        if spectrum.values[i] > 0:
            in_order &= rank == i
            rank += 1
        if spectrum.single:
            row = axes[i].astype(np.float64)
            eigen_kernels.orient(doubles(row), spectrum.d, scaling.units.eps)
            axes[i] = row
        else:
            eigen_kernels.orient(doubles(axes) + i * spectrum.d, spectrum.d, scaling.units.eps)
    if not in_order:
        order = np.argsort(-values, kind="stable")
        values[:], axes[: len(order)] = values[order], axes[order]
    return rank


cpdef Py_ssize_t zero_scatter_noise(
    Scaling scaling, cnp.ndarray values, cnp.ndarray axes, double error, Py_ssize_t possible
) except -1:
    """`zero_noise`, for variances that come from the scatter alone."""
    cdef double product_error = scaling.accumulator.product_error
    return zero_noise(scaling, values, axes, zero_variance_error(product_error), error, 2 * product_error, possible)
