# The moments of some rows, and the matrices made from them.

import numpy as np

from fastpca._runtime.checks import check_matrices_fit
from fastpca._runtime.errors import raise_out_of_range, raise_too_few_rows, warn_overflow

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport exp2, sqrt

from fastpca._runtime.native cimport call
from fastpca._runtime.native cimport doubles, new_array, new_matrix, new_vector
from fastpca._kernels.abi.accuracy cimport factor_error
from fastpca._kernels.abi.base cimport OK
from fastpca._kernels.abi.moments cimport (
    PLAIN_MERGES, PRODUCT_ULPS, MatrixJob, MergeJob, compensation_size, enough_rows, exponential_divisor, faded_share,
    moments_at, moments_size, triangular_at, triangular_size,
)

cdef enum:
    DEFERRED_MERGES = 64  # between folds: few enough for the compensation's own rounding, and enough to hide their cost


cdef Accumulator new_accumulator(Py_ssize_t d, bint diagonal, bint triangular=False):
    """One of weight 0, with its other fields unset."""
    cdef Accumulator accumulator = Accumulator.__new__(Accumulator)
    if d > 1000 and (triangular or not diagonal):  # a small call is spared the Python function
        check_matrices_fit(d, 2)
    cdef cnp.npy_intp size = triangular_size(d) if triangular else moments_size(d, diagonal)
    accumulator.data = new_array(1, &size, False)
    accumulator.moments = moments_at(doubles(accumulator.data), d, diagonal)
    if triangular:
        accumulator.moments, accumulator.factor_error = triangular_at(doubles(accumulator.data), d), factor_error(d, 0)
    accumulator.moments.weight[0] = 0
    accumulator.product_error = PRODUCT_ULPS * DBL_EPSILON
    return accumulator


cdef int _write(
    const MomentsView* moments, const Units* units, bint correlation, cnp.ndarray out, bint single
) except -1:
    cdef MatrixJob job = MatrixJob(moments, units, correlation, cnp.PyArray_BYTES(out), single)
    return call(moments_kernels.write_matrix, &job, 0.4 * moments.d * moments.d)


def _restore(Py_ssize_t d, bint diagonal, data, errors, compensation, int deferred):
    cdef Accumulator self = new_accumulator(d, diagonal, len(data) > moments_size(d, diagonal))
    self.data[:] = data
    self.product_error, self.factor_error, self.product_errors = errors
    self.compensation = None if compensation is None else np.array(compensation, np.float64)
    self.deferred = deferred
    return self


cdef inline double _rounded_again(double error) noexcept:
    return sqrt(error * error + DBL_EPSILON * DBL_EPSILON)


cdef inline double _factor_merged(double error) noexcept:
    """The roundings of successive merges are independent, so their squares add."""
    return sqrt(error * error + 16 * DBL_EPSILON * DBL_EPSILON)


cdef inline bint _needs_compensation(double error, double loss) noexcept:
    """Whether the roundings of over PLAIN_MERGES merges would add up. Beside float32 products they never matter."""
    cdef double ulps = error / DBL_EPSILON
    if loss != 0:
        return loss * PLAIN_MERGES < 1
    return ulps * ulps > PRODUCT_ULPS * PRODUCT_ULPS + PLAIN_MERGES and error < FLT_EPSILON / 4


def unbiased_exponential_divisor(double weight, double squared_weights):
    return exponential_divisor(weight, squared_weights)


cdef class Accumulator:
    """Weight, two-part mean and scatter in one float64 array; see `Moments` in abi/moments.pxd.

    `product_error` is the error of a scatter entry relative to sqrt(S_ii * S_jj). Products cheaper than float64 add the
    `product_errors` that were measured with them. A long chain of merges gets a `compensation` (see merge.pxi), which
    stops the error from growing.

    In triangular form, `scatter` is only the diagonal, and the whole is `triangle.T @ triangle`. Each column of the
    triangle errs by `factor_error` of its length.
    """

    @staticmethod
    def empty(Py_ssize_t d, bint diagonal=False, bint triangular=False):
        cdef Accumulator accumulator = new_accumulator(d, diagonal or triangular, triangular)
        accumulator.data.fill(0)
        accumulator.scale[:] = 1
        return accumulator

    def __reduce__(self):
        cdef Accumulator clean = self.copy()
        if not self.moments.diagonal:
            clean.scatter[:] = np.triu(self.scatter)  # below it is memory that was never written
        return _restore, clean._fields()

    def copy(self):
        return _restore(*self._fields())

    def _fields(self):
        errors = self.product_error, self.factor_error, self.product_errors
        return self.d, self.moments.diagonal, self.data, errors, self.compensation, self.deferred

    cdef Accumulator _in_form(self, bint triangular):
        """A copy of the weight, the mean and the errors, with room for the other form of scatter."""
        cdef Accumulator source = self.whole(), other = new_accumulator(self.moments.d, triangular, triangular)
        other.data[: 1 + 4 * self.moments.d] = source.data[: 1 + 4 * self.moments.d]
        other.product_error, other.product_errors = source.product_error, source.product_errors
        return other

    cpdef Accumulator as_scatter(self):
        """This accumulator if it holds a scatter, and otherwise a copy that does."""
        if self.moments.triangle == NULL:
            return self
        cdef Accumulator other = self._in_form(False)
        other.scatter[:] = dense_gram(self.triangle.T, None)
        return other

    def with_factor(self, rows, double error):
        """A copy in triangular form, given rows whose rows.T @ rows is the scatter, and the error of their columns."""
        cdef Accumulator other = self._in_form(True)
        triangle = np.linalg.qr(rows, "r")
        other.triangle[:] = 0
        other.triangle[: len(triangle)] = triangle * np.copysign(1, triangle.diagonal())[:, None]
        other.scatter[:] = np.einsum("ij,ij->j", rows, rows)
        other.factor_error += error
        return other

    cpdef Accumulator whole(self):
        """This accumulator, or if it has a compensation, a copy with that added to the scatter."""
        if self.compensation is None:
            return self
        cdef Accumulator other = self.copy()
        moments_kernels.fold_compensation(&other.moments, doubles(other.compensation))
        other.compensation, other.deferred, other.product_error = None, 0, _rounded_again(self.product_error)
        return other

    cdef _become(self, Accumulator other):
        self.data, self.moments, self.product_error = other.data, other.moments, other.product_error
        self.product_errors, self.compensation, self.deferred = other.product_errors, other.compensation, other.deferred
        self.factor_error = other.factor_error

    def take(self, columns):
        """A copy with the columns in this order."""
        cdef Accumulator other = self.whole().copy()
        for part in ("mean_hi", "mean_lo", "scale", "rounded"):
            getattr(other, part)[:] = getattr(self, part)[columns]
        if self.product_errors is not None:
            other.product_errors = self.product_errors.take(columns)
        if self.moments.triangle != NULL:
            return other.with_factor(self.triangle[:, columns], self.factor_error)
        other.scatter[:] = (np.triu(other.scatter) + np.triu(other.scatter, 1).T)[np.ix_(columns, columns)]
        return other

    @property
    def products(self):
        """The coarsest `Products` in the scatter. A matrix that was given in float32 has no measured errors."""
        if self.product_errors is None:
            return Products.FLOAT64 if self.product_error < FLT_EPSILON / 4 else Products.FLOAT32
        return Products.INT16 if self.product_errors.steps.any() else Products.FLOAT32

    @property
    def d(self):
        return self.moments.d

    @property
    def weight(self):
        return self.moments.weight[0]

    @weight.setter
    def weight(self, double value):
        self.moments.weight[0] = value

    @property
    def mean_hi(self):
        return self.data[1 : 1 + self.moments.d]

    @property
    def mean_lo(self):
        return self.data[1 + self.moments.d : 1 + 2 * self.moments.d]

    @property
    def scale(self):
        return self.data[1 + 2 * self.moments.d : 1 + 3 * self.moments.d]

    @property
    def rounded(self):
        return self.data[1 + 3 * self.moments.d : 1 + 4 * self.moments.d]

    @property
    def scatter(self):
        """Only the upper triangle is meaningful."""
        entries = self.data[1 + 4 * self.moments.d :]
        return entries[: self.moments.d] if self.moments.diagonal else entries.reshape(self.moments.d, self.moments.d)

    @property
    def triangle(self):
        """None unless in triangular form."""
        return None if self.moments.triangle == NULL else self.data[1 + 5 * self.moments.d :].reshape(self.d, self.d)

    cpdef merge(self, Accumulator other, double halflives=0, bint defer=False):
        """Age the weights so far by `halflives` and add the other's rows, in place. Returns self.

        `defer` is quicker in a long chain, but the scatter may then be read only through `whole`.
        """
        if other.moments.d != self.moments.d or other.moments.diagonal != self.moments.diagonal or (
            (other.moments.triangle == NULL) != (self.moments.triangle == NULL)
        ):
            raise ValueError(f"cannot merge moments of {other.moments.d} and {self.moments.d} columns")
        cdef Accumulator heavier
        cdef bint is_long = other.compensation is not None or _needs_compensation(other.product_error, 0)
        if is_long and halflives == 0 and other.moments.weight[0] > self.moments.weight[0]:
            heavier = other.copy()  # only the target keeps its compensation
            heavier._merge(self.whole(), 0, defer)
            self._become(heavier)
        else:
            self._merge((<Accumulator>other.copy() if other is self else other).whole(), halflives, defer)
        return self

    cdef _merge(self, Accumulator other, double halflives, bint defer):
        cdef MergeJob job
        job.decay, job.loss = (exp2(-halflives), faded_share(halflives)) if halflives else (1.0, 0.0)
        cdef Accumulator target = self
        cdef cnp.ndarray compensation = self.compensation
        cdef cnp.npy_intp size = compensation_size(&self.moments)
        if job.loss * PLAIN_MERGES >= 1:
            target, compensation = self.whole(), None
        elif compensation is None and _needs_compensation(self.product_error, job.loss):
            compensation = new_array(1, &size, False, True)
        job.target, job.source = target.moments, other.moments
        job.compensation = NULL if compensation is None else doubles(compensation)
        job.fold = not defer or self.deferred == DEFERRED_MERGES
        if call(moments_kernels.merge, &job, 0) != OK:
            raise_out_of_range()
        if target is not self:
            self._become(target)
        self.compensation, self.deferred = compensation, 0 if compensation is None or job.fold else self.deferred + 1
        self.product_errors = merged_errors(self.product_errors, other.product_errors)
        if other.moments.weight[0] > 0:
            self.factor_error = max(self.factor_error * sqrt(job.decay), other.factor_error)
            if compensation is None and self.moments.triangle != NULL:
                self.factor_error = _factor_merged(self.factor_error)
            self.product_error = max(self.product_error * job.decay, other.product_error)
            if compensation is None:
                self.product_error = _rounded_again(self.product_error)

    def divisor(self, double ddof, bint weighted):
        if not enough_rows(self.moments.weight[0], ddof):
            raise_too_few_rows(self.moments.weight[0], ddof, weighted)
        return self.moments.weight[0] - ddof

    cdef cnp.ndarray _new_matrix(self, bint single, bint last_use):
        """After its `last_use`, the scatter is written over, which spares a large matrix its page faults."""
        return self.scatter if last_use and not single else new_matrix(self.moments.d, self.moments.d, single)

    def covariance(self, double divisor, bint single, bint last_use=False):
        if self.moments.triangle != NULL:
            return self.as_scatter().covariance(divisor, single, True)
        cdef Units units
        units.center, units.divisor, units.factor = True, divisor, NULL
        cdef cnp.ndarray out = self._new_matrix(single, last_use)
        if _write(&self.moments, &units, False, out, single) != OK:
            warn_overflow("covariance")
        return out

    def correlation(self, bint single, bint last_use=False):
        if self.moments.triangle != NULL:
            return self.as_scatter().correlation(single, True)
        cdef Scaling scaling = Scaling(self, self.moments.weight[0], single, True, True)
        cdef cnp.ndarray out = self._new_matrix(single, last_use)
        _write(&self.moments, &scaling.units, True, out, single)
        return out


cdef class Scaling:
    """An accumulator's columns in the units a solver works in; see `Units` in abi/moments.pxd.

    Without `center`, an `origin` may be subtracted in place of the mean. Without `standardize`, each column may have a
    `multiplier`, and then `column_scale` is kept for the model to report.
    """

    def __cinit__(
        self, Accumulator accumulator not None, double divisor, bint single, bint center, bint standardize,
        cnp.ndarray origin=None, cnp.ndarray multiplier=None,
    ):
        cdef Py_ssize_t c, d = accumulator.moments.d
        self.accumulator, self.single = accumulator, single
        self.data = new_matrix(4, d)
        self.units.center, self.units.standardize = center, standardize
        self.units.divisor, self.units.eps = divisor, FLT_EPSILON if single else DBL_EPSILON
        self.units.factor = doubles(self.data)
        self.units.variance = doubles(self.data) + d
        self.units.floor = doubles(self.data) + 2 * d
        self.units.level = doubles(self.data) + 3 * d
        self.origin, self.multiplier = origin, multiplier
        cdef MomentsView moments = accumulator.moments
        offset = None if origin is None else self.offset
        if multiplier is not None:  # The units are chosen for the multiplied columns.
            with np.errstate(over="ignore", divide="ignore"):
                mean, scale = accumulator.mean_hi * multiplier, accumulator.scale / multiplier
                offset = None if origin is None else offset * multiplier
            moments.mean_hi, moments.scale = doubles(mean), doubles(scale)
        moments_kernels.choose_units(&moments, NULL if origin is None else doubles(offset), &self.units)
        if multiplier is not None:
            self.data[0] *= multiplier
        # To a solver, this says that the columns may not share one factor and be centred on their own means.
        self.units.standardize = standardize or multiplier is not None or origin is not None
        self.by_deviation = standardize
        for c in range(d):
            self.total += self.units.variance[c]
            self.constant_count += self.units.factor[c] == 0

    def __reduce__(self):
        switches = self.single, self.units.center, self.by_deviation
        return Scaling, (self.accumulator, self.units.divisor, *switches, self.origin, self.multiplier)

    @property
    def offset(self):
        """Without `center`: what is left of each column's mean."""
        if self.origin is None:
            return self.accumulator.mean_hi
        return (self.accumulator.mean_hi - self.origin) + self.accumulator.mean_lo

    @property
    def factor(self):
        return self.data[0]

    @property
    def variance(self):
        return self.data[1]

    @property
    def floor(self):
        return self.data[2]

    @property
    def exponent(self):
        return self.units.exponent

    @property
    def divisor(self):
        return self.units.divisor

    @property
    def center(self):
        return self.units.center

    @property
    def eps(self):
        return self.units.eps

    @property
    def centering(self):
        """What takes rows of the data to solver units."""
        if self.units.center:
            return self.accumulator.mean_hi, self.accumulator.mean_lo, self.factor
        return self.origin, None, self.factor

    cpdef cnp.ndarray matrix(self):
        """The covariance."""
        cdef Accumulator accumulator = self.accumulator.as_scatter()
        if accumulator.moments.diagonal:
            raise ValueError("these moments hold only variances")
        cdef cnp.ndarray out = new_matrix(accumulator.moments.d, accumulator.moments.d)
        cdef MomentsView moments = accumulator.moments
        if self.origin is not None:
            offset = self.offset
            moments.mean_hi = doubles(offset)
        _write(&moments, &self.units, False, out, False)
        return out

    def rows(self):
        """For moments in triangular form: a few rows whose rows.T @ rows is the covariance."""
        cdef const MomentsView* moments = &self.accumulator.moments
        if moments.triangle == NULL:
            raise ValueError("these moments hold no triangular factor")
        cdef cnp.ndarray out = new_matrix(moments.d + (not self.units.center), moments.d)
        moments_kernels.write_factor(moments, &self.units, doubles(out))
        if not self.units.center:
            out[moments.d] = self.offset * self.factor * sqrt(moments.weight[0] / self.units.divisor)
        return out
