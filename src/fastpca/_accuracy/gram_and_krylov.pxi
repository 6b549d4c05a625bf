# The verdicts for the Gram and Krylov routes, which add up whole rows. Everything is in a `Scaling`'s units.
#
# Each such sum carries the rounding of the widest columns. A variance below that is zero, unless some column is so
# narrow that the variance may be its own; only a route that keeps the columns apart can then tell.

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, sqrt

from fastpca._kernels.abi.accuracy cimport promised_tolerance
from fastpca._linalg.moments.native cimport Scaling
from fastpca._runtime.native cimport doubles

cdef double NARROW_COLUMN = 1e14  # times the rounding; a narrower column may hold variances that the rounding disturbs
cdef double FINE_COLUMNS = 100  # Noise this far above the finest column's floor may have a real variance under it.
cdef double CLEAR_VARIANCE = 1e6  # times the rounding over the tolerance; a larger one keeps its promised digits
cdef double LANCZOS_ERROR = 1e-14  # of a Ritz value, as a share of the run's largest, with a margin
cdef double SINGLE_AXES_RANGE = 1e-8  # of the widest column; the scores of a smaller variance need float64 axes


cdef class RowSums:
    """For sums of this many `terms`."""

    def __cinit__(self, Scaling scaling not None, Py_ssize_t terms):
        cdef const double* variance = scaling.units.variance
        cdef const double* floor = scaling.units.floor
        cdef double narrowest = INFINITY, widest = 0, least_floor = INFINITY, most_floor = 0, levels = 0
        cdef Py_ssize_t c
        for c in range(scaling.accumulator.moments.d):
            if scaling.units.factor[c] > 0:
                narrowest, widest = min(narrowest, variance[c]), max(widest, variance[c])
                least_floor, most_floor = min(least_floor, floor[c]), max(most_floor, floor[c])
                levels += scaling.units.level[c] * scaling.units.level[c]
        self.scaling, self.own_noise, self.narrowest, self.widest = scaling, scores_noise(terms), narrowest, widest
        self.rounding = self.own_noise * scaling.total
        self.surely_zero = max(least_floor, self.rounding)
        self.surely_real = most_floor + levels + self.rounding

    cpdef bint may_hide(self, double variance) noexcept:
        """Whether a variance this small may be one of narrow columns, disturbed by the rounding of wide ones."""
        cdef double clear = CLEAR_VARIANCE * self.rounding / promised_tolerance(self.scaling.units.eps)
        return variance < clear and self.narrowest < NARROW_COLUMN * self.rounding

    cdef bint suits_single_axes(self, double variance) noexcept:
        return variance > SINGLE_AXES_RANGE * self.widest

    cdef cnp.ndarray gram_errors(self, cnp.ndarray gram, tuple pairs, double product_error):
        """A bound on the error of each eigenvalue in `pairs`, which ends with the eigensolver's own."""
        cdef Py_ssize_t i, j, n = cnp.PyArray_DIM(gram, 0)
        cdef cnp.ndarray diagonal = gram.diagonal().copy(), errors = pairs[0].copy()
        cdef const double* vector = doubles(pairs[1])
        cdef double width, solver_error = pairs[2]
        for i in range(cnp.PyArray_DIM(errors, 0)):
            width = 0
            for j in range(n):
                width += vector[j] * vector[j] * doubles(diagonal)[j]
            doubles(errors)[i] = product_error * width + solver_error
            vector += n
        return errors

    cdef bint are_resolved(self, cnp.ndarray values, cnp.ndarray errors, Py_ssize_t count) noexcept:
        """Whether each of the first `count` variances meets the promise, or is zero whatever its error."""
        cdef double eps = self.scaling.units.eps, value, error, kappa
        cdef Py_ssize_t i
        for i in range(count):
            value, error = doubles(values)[i], doubles(errors)[i]
            # Scaling the columns to unit variance changes kappa by at most the ratio of their deviations.
            kappa = sqrt(self.narrowest / self.widest * doubles(values)[0] / max(value + error, error + 1e-300))
            # Past a tenth of a variance, the bound on its error cannot be trusted.
            if not error <= min(max(promised_tolerance(eps), 10 * eps * kappa), 0.1) * value:
                if not value + error <= self.surely_zero:
                    return False
        return True

    cdef bint leave_resolved_rest(self, cnp.ndarray values, cnp.ndarray errors, Py_ssize_t count) except -1:
        """Whether the total, less the first `count` variances, has the digits that the noise variance needs."""
        cdef double error = 0
        cdef Py_ssize_t i
        for i in range(count):
            error += doubles(errors)[i]
        error = error / self.scaling.total + self.scaling.accumulator.product_error
        return rest_is_resolved(self.scaling, values, count, error)

    def least_resolved(self, double largest, double squared_mean):
        """The least Ritz value that a run resolves. All are shares of the total variance.

        `squared_mean` is that of a mean that the operator subtracts only after its products.
        """
        cdef double error = LANCZOS_ERROR * max(largest, sqrt(largest) * sqrt(squared_mean))
        # Products still carry the rounding of the locked axes, which would turn the axis of a smaller value.
        return max(2 * error / promised_tolerance(self.scaling.units.eps), LANCZOS_ERROR * sqrt(largest))

    def ends_in_noise(self, cnp.ndarray values, cnp.ndarray axes):
        """Whether the last of these leading variances is noise, and so is all that lies outside their axes."""
        if values[len(values) - 1] > FINE_COLUMNS * self.surely_zero:
            return False
        values, axes = values.copy(), axes.copy()
        zero_noise(self.scaling, values, axes, self.own_noise, self.rounding)
        return values[len(values) - 1] == 0

    def rest_is_noise(self, double rest, cnp.ndarray axes):
        """Whether rounding explains the variance that was measured outside these axes."""
        outside = (1 - np.einsum("ij,ij->j", axes, axes)).clip(min=0)
        noise = self.scaling.floor + scores_noise(len(outside)) * self.scaling.variance
        return rest <= self.rounding + np.einsum("j,j", outside, noise)
