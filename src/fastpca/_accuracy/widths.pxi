# The range of the columns' widths, which is all that routes that add up whole rows know of their units.
#
# Each such sum compensations the rounding of the widest columns. A variance below that is zero, unless there are columns so
# narrow that it may be theirs; only a route that keeps the columns apart can then tell.

cimport numpy as cnp
from libc.math cimport INFINITY

from fastpca._linalg.moments.native cimport Scaling

cdef double NARROW = 1e14  # times the rounding; a column below this may hold variances that the rounding disturbs
cdef double CLEAR = 1e10  # times the rounding; a variance above this keeps all its promised digits


cdef class Widths:
    """Extremes over the columns that are not constant, in the scaling's units.

    `most_noise` is the largest variance that can be noise, if rounding adds the share `noise` of a column's.
    `rounding` is the variance left in a sum of rows, which is the share `sum_noise` of the total.
    """

    cdef readonly double least_variance, most_variance, least_factor, most_factor, least_floor, most_noise, rounding

    def __cinit__(self, Scaling scaling not None, double noise, double sum_noise):
        cdef Py_ssize_t c
        cdef const double* factor = scaling.units.factor
        cdef const double* variance = scaling.units.variance
        cdef const double* floor = scaling.units.floor
        cdef double least_variance = INFINITY, least_factor = INFINITY, least_floor = INFINITY
        cdef double most_variance = 0, most_factor = 0, most_noise = 0
        for c in range(scaling.accumulator.moments.d):
            if factor[c] > 0:
                least_variance, most_variance = min(least_variance, variance[c]), max(most_variance, variance[c])
                least_factor, most_factor = min(least_factor, factor[c]), max(most_factor, factor[c])
                least_floor, most_noise = min(least_floor, floor[c]), max(most_noise, floor[c] + noise * variance[c])
        self.least_variance, self.least_factor, self.least_floor = least_variance, least_factor, least_floor
        self.most_variance, self.most_factor, self.most_noise = most_variance, most_factor, most_noise
        self.rounding = sum_noise * scaling.total

    def may_hide(self, double variance):
        return variance < CLEAR * self.rounding and self.least_variance < NARROW * self.rounding
