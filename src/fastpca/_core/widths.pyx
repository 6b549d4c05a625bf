"""The range of the columns' widths, which is all that routes that add up whole rows know of their units."""

cimport numpy as cnp
from libc.math cimport INFINITY, sqrt

from fastpca._core.spectrum cimport allowed_error
from fastpca._core.tables cimport doubles
from fastpca._core.tally cimport Scaling

cnp.import_array()


cdef class Widths:
    """Extremes over the columns that are not constant, in the scaling's units.

    `most_noise` is the largest variance that can be noise, if rounding adds the share `noise` of a column's.
    """

    cdef readonly double least_variance, most_variance, least_factor, most_factor, least_floor, most_noise
    cdef double eps

    def __cinit__(self, Scaling scaling not None, double noise=0):
        cdef Py_ssize_t c
        cdef const double* factor = scaling.units.factor
        cdef const double* variance = scaling.units.variance
        cdef const double* floor = scaling.units.floor
        cdef double least_variance = INFINITY, least_factor = INFINITY, least_floor = INFINITY
        cdef double most_variance = 0, most_factor = 0, most_noise = 0
        for c in range(scaling.tally.moments.d):
            if factor[c] > 0:
                least_variance, most_variance = min(least_variance, variance[c]), max(most_variance, variance[c])
                least_factor, most_factor = min(least_factor, factor[c]), max(most_factor, factor[c])
                least_floor, most_noise = min(least_floor, floor[c]), max(most_noise, floor[c] + noise * variance[c])
        self.least_variance, self.least_factor, self.least_floor = least_variance, least_factor, least_floor
        self.most_variance, self.most_factor, self.most_noise = most_variance, most_factor, most_noise
        self.eps = scaling.units.eps

    def resolve(
        self, cnp.ndarray gram, cnp.ndarray values, cnp.ndarray mixes, Py_ssize_t count, double product_error,
        double error, double zero,
    ):
        """Whether each of the first `count` eigenpairs of a Gram matrix meets the promise or is below `zero`.

        The arrays are contiguous float64. `error` is the eigensolver's.
        """
        cdef Py_ssize_t i, j, n = cnp.PyArray_DIM(gram, 0)
        cdef const double* found = doubles(values)
        cdef double along, estimate, kappa
        for i in range(count if self.most_factor else 0):
            along = 0
            for j in range(n):
                along += doubles(mixes)[i * n + j] * doubles(mixes)[i * n + j] * doubles(gram)[j * n + j]
            estimate = product_error * along + error
            # Scaling columns to unit variance changes kappa by at most the ratio of their spreads.
            kappa = sqrt(
                self.least_variance / self.most_variance * found[0] / max(found[i] + estimate, estimate + 1e-300)
            )
            if not (estimate <= allowed_error(self.eps, kappa) * found[i] or found[i] + estimate <= zero):
                return False
        return True
