"""The moments of some rows, and the matrices made from them."""

import numpy as np

from fastpca._core.errors import check_memory, raise_out_of_range, raise_too_few_rows, warn_overflow

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport exp2, sqrt

from fastpca._core.dispatch cimport call, solvers
from fastpca._core.tables cimport doubles, new_array, new_matrix, new_vector
from fastpca._kernels.interface cimport (
    OK, PLAIN_MERGES, PRODUCT_ULPS, MatrixJob, MergeJob, carry_size, enough_rows, faded_share, fading_divisor,
    moments_at, moments_size,
)

cnp.import_array()

cdef enum:
    DEFERRED_MERGES = 64  # between folds: few enough for the carry's own rounding, and enough to hide their cost


cdef Tally new_tally(Py_ssize_t d, bint diagonal):
    """One of weight 0, with its other fields unset."""
    cdef Tally tally = Tally.__new__(Tally)
    if d > 1000 and not diagonal:
        check_memory(16.0 * d * d, f"a {d} x {d} covariance matrix, with its workspace,")
    cdef cnp.npy_intp size = moments_size(d, diagonal)
    tally.data = new_array(1, &size, False)
    tally.moments = moments_at(doubles(tally.data), d, diagonal)
    tally.moments.weight[0] = 0
    tally.product_error = PRODUCT_ULPS * DBL_EPSILON
    return tally


cdef int _write(const Moments* moments, const Units* units, bint correlation, cnp.ndarray out, bint single) except -1:
    cdef MatrixJob job = MatrixJob(moments, units, correlation, cnp.PyArray_BYTES(out), single)
    return call(solvers.write_matrix, &job, 0.4 * moments.d * moments.d)


def _restore(Py_ssize_t d, bint diagonal, data, double product_error, column_errors, carry, int deferred):
    cdef Tally tally = new_tally(d, diagonal)
    tally.data[:] = data
    tally.product_error = product_error
    tally.column_errors = None if column_errors is None else np.array(column_errors, np.float64)
    tally.carry, tally.deferred = None if carry is None else np.array(carry, np.float64), deferred
    return tally


cdef inline double _rounded_again(double error) noexcept:
    return sqrt(error * error + DBL_EPSILON * DBL_EPSILON)


cdef inline bint _needs_carry(double error, double loss) noexcept:
    """Whether the roundings of over PLAIN_MERGES merges would add up. Beside float32 products they never matter."""
    cdef double ulps = error / DBL_EPSILON
    if loss != 0:
        return loss * PLAIN_MERGES < 1
    return ulps * ulps > PRODUCT_ULPS * PRODUCT_ULPS + PLAIN_MERGES and error < FLT_EPSILON / 4


def unbiased_fading_divisor(double weight, double squared_weights):
    return fading_divisor(weight, squared_weights)


cdef class Tally:
    """Weight, two-part mean and scatter in one float64 array; see `Moments` in interface.pxd.

    `product_error` is the error of a scatter entry relative to sqrt(S_ii * S_jj). After float32 products, some
    columns may have larger `column_errors`. A long chain of merges gets a `carry` (see merge.pxi), which stops the
    error from growing.
    """

    @staticmethod
    def empty(Py_ssize_t d, bint diagonal=False):
        cdef Tally tally = new_tally(d, diagonal)
        tally.data.fill(0)
        tally.scale[:] = 1
        return tally

    def __reduce__(self):
        cdef Tally clean = self.copy()
        if not self.moments.diagonal:
            clean.scatter[:] = np.triu(self.scatter)  # below it is memory that was never written
        return _restore, clean._fields()

    def copy(self):
        return _restore(*self._fields())

    def _fields(self):
        return (
            self.d, self.moments.diagonal, self.data, self.product_error, self.column_errors, self.carry, self.deferred
        )

    cdef cnp.ndarray squares(self):
        """Each column's sum of squares, without its scale."""
        cdef Py_ssize_t c, d = self.moments.d, step = 1 if self.moments.diagonal else d + 1
        cdef cnp.ndarray squares = new_vector(d)
        for c in range(d):
            doubles(squares)[c] = self.moments.scatter[c * step] / (self.moments.scale[c] * self.moments.scale[c])
        return squares

    cpdef Tally whole(self):
        """This tally, or if it has a carry, a copy with that added to the scatter."""
        if self.carry is None:
            return self
        cdef Tally other = self.copy()
        solvers.fold_carry(&other.moments, doubles(other.carry))
        other.carry, other.deferred, other.product_error = None, 0, _rounded_again(self.product_error)
        return other

    cdef _become(self, Tally other):
        self.data, self.moments, self.product_error = other.data, other.moments, other.product_error
        self.column_errors, self.carry, self.deferred = other.column_errors, other.carry, other.deferred

    def take(self, columns):
        """A copy with the columns in this order."""
        cdef Tally other = self.copy()
        for part in ("anchor", "remainder", "scale", "rounded"):
            getattr(other, part)[:] = getattr(self, part)[columns]
        if self.column_errors is not None:
            other.column_errors = self.column_errors[columns]
        for matrix in [other.scatter] + ([] if other.carry is None else [other.carry[1:].reshape(self.d, self.d)]):
            matrix[:] = (np.triu(matrix) + np.triu(matrix, 1).T)[np.ix_(columns, columns)]
        return other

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
    def anchor(self):
        return self.data[1 : 1 + self.moments.d]

    @property
    def remainder(self):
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
        return entries if self.moments.diagonal else entries.reshape(self.moments.d, self.moments.d)

    cpdef merge(self, Tally other, double halflives=0, bint defer=False):
        """Age the weights so far by `halflives` and add the other's rows, in place. Returns self.

        `defer` is quicker in a long chain, but the scatter may then be read only through `whole`.
        """
        if other.moments.d != self.moments.d or other.moments.diagonal != self.moments.diagonal:
            raise ValueError(f"cannot merge moments of {other.moments.d} and {self.moments.d} columns")
        cdef Tally heavier
        cdef bint is_long = other.carry is not None or _needs_carry(other.product_error, 0)
        if is_long and halflives == 0 and other.moments.weight[0] > self.moments.weight[0]:
            heavier = other.copy()  # only the target keeps its carry
            heavier._merge(self.whole(), 0, defer)
            self._become(heavier)
        else:
            self._merge((<Tally>other.copy() if other is self else other).whole(), halflives, defer)
        return self

    cdef _merge(self, Tally other, double halflives, bint defer):
        cdef MergeJob job
        job.decay, job.loss = (exp2(-halflives), faded_share(halflives)) if halflives else (1.0, 0.0)
        cdef Tally target = self
        cdef cnp.ndarray carry = self.carry
        cdef cnp.npy_intp size = carry_size(self.moments.d, self.moments.diagonal)
        if job.loss * PLAIN_MERGES >= 1:
            target, carry = self.whole(), None
        elif carry is None and _needs_carry(self.product_error, job.loss):
            carry = new_array(1, &size, False, True)
        job.target, job.source, job.carry = target.moments, other.moments, NULL if carry is None else doubles(carry)
        job.fold = not defer or self.deferred == DEFERRED_MERGES
        if call(solvers.merge, &job, 0) != OK:
            raise_out_of_range()
        if target is not self:
            self._become(target)
        self.carry, self.deferred = carry, 0 if carry is None or job.fold else self.deferred + 1
        if other.column_errors is not None:
            own = 0 if self.column_errors is None else self.column_errors
            self.column_errors = np.maximum(other.column_errors, own)
        if other.moments.weight[0] > 0:
            self.product_error = max(self.product_error * job.decay, other.product_error)
            if carry is None:
                self.product_error = _rounded_again(self.product_error)

    def divisor(self, double ddof, bint weighted):
        if not enough_rows(self.moments.weight[0], ddof):
            raise_too_few_rows(self.moments.weight[0], ddof, weighted)
        return self.moments.weight[0] - ddof

    cdef cnp.ndarray _new_matrix(self, bint single, bint last_use):
        """After its `last_use`, the scatter is written over, which spares a large matrix its page faults."""
        return self.scatter if last_use and not single else new_matrix(self.moments.d, self.moments.d, single)

    def covariance(self, double divisor, bint single, bint last_use=False):
        cdef Units units
        units.center, units.divisor, units.factor = True, divisor, NULL
        cdef cnp.ndarray out = self._new_matrix(single, last_use)
        if _write(&self.moments, &units, False, out, single) != OK:
            warn_overflow("covariance")
        return out

    def correlation(self, bint single, bint last_use=False):
        cdef Scaling scaling = Scaling(self, self.moments.weight[0], single, True, True)
        cdef cnp.ndarray out = self._new_matrix(single, last_use)
        _write(&self.moments, &scaling.units, True, out, single)
        return out


cdef class Scaling:
    """A tally's columns in the units a solver works in; see `Units` in interface.pxd."""

    def __cinit__(self, Tally tally not None, double divisor, bint single, bint center, bint standardize):
        cdef Py_ssize_t c, d = tally.moments.d
        self.tally, self.single = tally, single
        self.data = new_matrix(3, d)
        self.units.center, self.units.standardize = center, standardize
        self.units.divisor, self.units.eps = divisor, FLT_EPSILON if single else DBL_EPSILON
        self.units.factor = doubles(self.data)
        self.units.variance = doubles(self.data) + d
        self.units.floor = doubles(self.data) + 2 * d
        solvers.choose_units(&tally.moments, &self.units)
        for c in range(d):
            self.total += self.units.variance[c]
            self.constant_count += self.units.factor[c] == 0

    def __reduce__(self):
        return Scaling, (self.tally, self.units.divisor, self.single, self.units.center, self.units.standardize)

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
            return self.tally.anchor, self.tally.remainder, self.factor
        return None, None, self.factor

    cpdef cnp.ndarray matrix(self):
        if self.tally.moments.diagonal:
            raise ValueError("these moments hold only variances")
        cdef cnp.ndarray out = new_matrix(self.tally.moments.d, self.tally.moments.d)
        _write(&self.tally.moments, &self.units, False, out, False)
        return out
