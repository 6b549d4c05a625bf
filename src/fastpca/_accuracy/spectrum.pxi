# Judging a model's variances: which are resolved, and which are rounding noise.
#
# Everything is in a `Scaling`'s units. The error of a variance along v is estimated as
# product_error * sum(v**2 * column variances) + the eigensolver's error.

import numpy as np

cimport numpy as cnp
from libc.math cimport sqrt

from fastpca._runtime.native cimport doubles
from fastpca._linalg.moments.native cimport Scaling
from fastpca._kernels.abi.accuracy cimport (
    NEEDS_MATRIX, NOISE, NoiseRule, Verdict, own_noise, promised_tolerance, shared_noise,
)


def tolerance(double eps):
    return promised_tolerance(eps)


cdef inline double _column_variance(const double* axis, Scaling scaling) noexcept:
    cdef Py_ssize_t c
    cdef double total = 0
    for c in range(scaling.accumulator.moments.d):
        total += axis[c] * axis[c] * scaling.units.variance[c]
    return total


cdef inline double _column_error(const double* axis, Scaling scaling) noexcept:
    """What `column_errors` add to the error along `axis`, or to that of the total if it is NULL."""
    if scaling.accumulator.column_errors is None:
        return 0
    cdef Py_ssize_t c
    cdef double excess, total = 0
    for c in range(scaling.accumulator.moments.d):
        excess = max(doubles(scaling.accumulator.column_errors)[c] - scaling.accumulator.product_error, 0.0)
        total += excess * scaling.units.variance[c] * (1 if axis == NULL else axis[c] * axis[c])
    return total


cpdef bint rest_is_resolved(Scaling scaling, cnp.ndarray values, Py_ssize_t kept, double product_error) except -1:
    """Whether the total minus the first `kept` values leaves enough digits for the noise variance."""
    cdef Py_ssize_t i
    cdef double rest = scaling.total
    for i in range(kept):
        rest -= doubles(values)[i]
    return product_error * scaling.total + _column_error(NULL, scaling) <= promised_tolerance(scaling.units.eps) * rest


cpdef Py_ssize_t first_unresolved(
    Scaling scaling, cnp.ndarray values, cnp.ndarray axes, double error, Py_ssize_t kept, double margin=1,
    bint one_pass=False,
) except -1:
    """The first of `kept` variances that may miss the promise by its estimated error times `margin`, else `kept`."""
    cdef Py_ssize_t i, d = scaling.accumulator.moments.d
    cdef const double* found = doubles(values)
    cdef const double* axis
    cdef double eps = scaling.units.eps, along, estimate, kappa, first_along = 0
    for i in range(kept):
        axis = doubles(axes) + i * d
        along = _column_variance(axis, scaling)
        first_along = along if i == 0 else first_along
        estimate = margin * (scaling.accumulator.product_error * along + _column_error(axis, scaling) + error)
        if estimate <= promised_tolerance(eps) * found[i]:
            continue
        if found[i] + estimate <= accuracy_kernels.noise_variance(axis, &scaling.units, d, 0):
            continue  # zero, whatever its error
        # `along / first_along` turns the ratio of variances into a lower bound on the standardised one.
        kappa = sqrt(found[0] / (found[i] + estimate) * min(along / first_along, 1.0))
        if one_pass or not estimate <= allowed_error(eps, kappa) * found[i]:
            return i
    return kept


cpdef Py_ssize_t zero_noise(
    Scaling scaling, cnp.ndarray values, cnp.ndarray axes, double product_error, double error, double shared=0
) except -1:
    """Set the variances that are rounding noise to 0, and apply the sign rule, in place. Returns how many are left.

    `values` is float64, and `axes` contiguous. `shared` is as in noise.pxi, where `product_error` is `own`.
    """
    cdef Py_ssize_t i, rank = 0, d = scaling.accumulator.moments.d
    cdef double* found = doubles(values)
    cdef bint widen = cnp.PyArray_TYPE(axes) != cnp.NPY_DOUBLE
    cdef double* axis
    cdef NoiseRule rule = NoiseRule(&scaling.units, d, product_error, shared, error, NULL, 0, 0)
    cdef Verdict verdict
    if cnp.PyArray_DIM(axes, 0) < cnp.PyArray_DIM(values, 0):
        raise ValueError("each variance needs an axis")
    for i in range(cnp.PyArray_DIM(values, 0)):
        if widen:
            row = axes[i].astype(np.float64)
        axis = doubles(row) if widen else doubles(axes) + i * d
        while (verdict := accuracy_kernels.judge_variance(&rule, found[i], axis)) == NEEDS_MATRIX:
            matrix = scaling.matrix()
            rule.matrix = doubles(matrix)
        if verdict == NOISE:
            found[i] = 0
        else:
            rank += 1
        eigen_kernels.orient(axis, d, scaling.units.eps)
        if widen:
            axes[i] = row
    for i in range(rank):
        if found[i] == 0:
            order = np.argsort(-values, kind="stable")
            values[:], axes[:] = values[order], axes[order]
            break
    return rank


def zero_one_pass_noise(Scaling scaling, cnp.ndarray values, cnp.ndarray axes, double error):
    """`settle`, for variances that come from the accumulator alone."""
    cdef double product_error = scaling.accumulator.product_error
    return zero_noise(scaling, values, axes, own_noise(product_error), error, shared_noise(product_error))
