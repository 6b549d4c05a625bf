# The verdicts on a matrix that was summed from products cheaper than float64. docs/numerics.md derives the bounds.
#
# Along a unit axis v of variance w, with each sum over the columns, the error is at most
#
#     sum v**2 * (random + bias) + (sum |v| * sqrt(swallowed))**2 + 4 * sqrt(2/3 * w * sum v**2 * step).
#
# Errors within a cluster of tied variances add up as the eigenvalues of a random matrix do.

cimport numpy as cnp
from libc.float cimport FLT_EPSILON
from libc.math cimport fabs, sqrt

from fastpca._kernels.abi.accuracy cimport promised_tolerance
from fastpca._kernels.abi.syrk cimport BIAS, PEAK, RANDOM, STEP, SWALLOWED, SYRK_DEPTH
from fastpca._linalg.moments.native cimport ProductErrors, Scaling
from fastpca._runtime.native cimport doubles, new_matrix

cdef enum:
    SIGMAS = 4  # a random error is taken to stay within this many of its standard deviations
    INT16_MARGIN = 5  # int16 products may use only this part of the tolerance
    AXIS_SIGMAS = 6  # SIGMAS * sqrt(2): along an axis, each entry off the diagonal counts twice
    PEAK_ULPS = 64  # of one block's sum, if all its terms round alike and no measurement shows it

cdef struct ColumnError:
    double random, bias, swallowed_root, step


cdef inline double _tied_sigmas(double ties) noexcept:
    return max(2 + sqrt(2 * ties), <double>SIGMAS)


def allowed_step(double error, bint is_kept=False):
    """The squared step, over the sum of squares along an axis, at which int16 products err by this share of it."""
    return 1.5 * (error / SIGMAS / (INT16_MARGIN if is_kept else 1)) ** 2


def usual_float32_error(double rows):
    """The bound that float32 products of this many ordinary rows get, as a share of a column's variance."""
    cdef double blocks = max(rows / SYRK_DEPTH, 1.0)
    return FLT_EPSILON * (0.25 + max(AXIS_SIGMAS * 2.4 / sqrt(blocks), PEAK_ULPS / blocks))


cdef class ErrorBounds:
    """For a matrix whose row and column i were multiplied by factors[i], and which was then divided by `divisor`."""

    cdef cnp.ndarray data
    cdef ColumnError* columns
    cdef ColumnError worst
    cdef Py_ssize_t order

    def __cinit__(self, ProductErrors errors not None, cnp.ndarray factors not None, double divisor):
        cdef Py_ssize_t i, order = cnp.PyArray_DIM(errors.rows, 1)
        cdef const double* rows = doubles(errors.rows)
        cdef double gain
        cdef ColumnError column
        self.order, self.data, self.worst = order, new_matrix(order, 4), ColumnError(0, 0, 0, 0)
        self.columns = <ColumnError*>doubles(self.data)
        for i in range(order):
            gain = doubles(factors)[i] * doubles(factors)[i] / divisor
            column.random = gain * max(AXIS_SIGMAS * sqrt(rows[RANDOM * order + i]), PEAK_ULPS * rows[PEAK * order + i])
            column.bias, column.step = gain * rows[BIAS * order + i], gain * rows[STEP * order + i]
            column.swallowed_root = sqrt(gain * rows[SWALLOWED * order + i])
            self.columns[i] = column
            self.worst.random = max(self.worst.random, column.random)
            self.worst.bias, self.worst.step = max(self.worst.bias, column.bias), max(self.worst.step, column.step)
            self.worst.swallowed_root += gain * rows[SWALLOWED * order + i]
        self.worst.swallowed_root = sqrt(self.worst.swallowed_root)

    cdef ColumnError _along(self, const double* axis) noexcept:
        cdef ColumnError total = ColumnError(0, 0, 0, 0)
        cdef Py_ssize_t i
        for i in range(self.order):
            total.random += axis[i] * axis[i] * self.columns[i].random
            total.bias += axis[i] * axis[i] * self.columns[i].bias
            total.swallowed_root += fabs(axis[i]) * self.columns[i].swallowed_root
            total.step += axis[i] * axis[i] * self.columns[i].step
        return total

    cdef bint _resolves(self, ColumnError along, double value, double ties, double margin) noexcept:
        cdef double sigmas = _tied_sigmas(ties), strictness = margin if self.worst.step > 0 else 1
        cdef double error = along.random * sigmas / SIGMAS + along.bias * strictness + along.swallowed_root**2
        error += sqrt(2.0 / 3 * fabs(value) * along.step) * max(sigmas, SIGMAS * strictness)
        return error <= promised_tolerance(FLT_EPSILON) * value

    def doubtful(
        self, cnp.ndarray values, cnp.ndarray axes, Py_ssize_t kept, Py_ssize_t possible, double total,
        double margin=INT16_MARGIN,
    ):
        """The indices of those of the first `kept` variances that these errors may spoil.

        `values` are the largest of `possible` nonzero ones, which sum to `total`. With a `margin` of 1, int16 products
        may use the whole tolerance.
        """
        cdef const double* found = doubles(values)
        cdef Py_ssize_t i, first = 0, stop = 0, count = min(cnp.PyArray_DIM(values, 0), possible)
        cdef double ties, reach, rest = total
        indices = []
        for i in range(count):
            rest -= found[i]
        for i in range(min(kept, count)):
            reach = promised_tolerance(FLT_EPSILON) * fabs(found[i])
            while found[first] > found[i] + reach:
                first += 1
            while stop < count and found[stop] >= found[i] - reach:
                stop += 1
            ties = max(stop - first, 1)
            if stop == count and found[i] > 0:  # Any of the variances that were not found may be tied with it too.
                ties += min(<double>(possible - count), max(rest, 0.0) / found[i])
            if not self._resolves(self.worst, found[i], ties, margin):
                if not self._resolves(self._along(doubles(axes) + i * self.order), found[i], ties, margin):
                    indices.append(i)
        return indices

    def resolves_rest(self, double rest, double summed, double largest, cnp.ndarray outside=None):
        """Whether `rest` is resolved, if it errs as do variances that add up to `summed`, with none over `largest`.

        `outside` is the share of each column that lies in their axes, or None for all of it.
        """
        cdef double share, error = 0, steps = 0, swallowed_root = 0
        cdef Py_ssize_t i
        for i in range(self.order):
            share = 1 if outside is None else doubles(outside)[i]
            error += share * (self.columns[i].random + self.columns[i].bias)
            steps += share * self.columns[i].step
            swallowed_root += sqrt(share) * self.columns[i].swallowed_root
        error += min(swallowed_root, self.worst.swallowed_root) ** 2
        error += SIGMAS * sqrt(2.0 / 3 * max(min(largest * steps, summed * self.worst.step), 0.0))
        return error <= promised_tolerance(FLT_EPSILON) * rest

    def resolves_all(self, double least, double inverse_sum, double inverse_squares):
        """Whether every variance is resolved, whatever the ties, in this matrix and any that more rows make of it.

        The arguments are the least eigenvalue, and the sums of the inverses and of their squares.
        """
        cdef double mean_step = 0
        cdef Py_ssize_t i
        for i in range(self.order):
            mean_step += self.columns[i].step / self.order
        cdef double floats = self.worst.random * max(1 / least, sqrt(2 * inverse_squares) / SIGMAS)
        cdef double integers = 2.0 / 3 * max(SIGMAS * SIGMAS * self.worst.step / least, 2 * mean_step * inverse_sum)
        cdef double error = sqrt(floats * floats + integers) + (self.worst.bias + self.worst.swallowed_root**2) / least
        return least > 0 and error <= promised_tolerance(FLT_EPSILON)


def product_bounds(Scaling scaling):
    """None if the products were taken in float64."""
    errors = scaling.accumulator.product_errors
    return None if errors is None else ErrorBounds.__new__(ErrorBounds, errors, scaling.factor, scaling.units.divisor)
