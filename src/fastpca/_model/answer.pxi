# What a model keeps of a solver's answer. In Python, this took a third of a small fit.

import numpy as np

from fastpca._runtime.errors import warn_overflow

cimport numpy as cnp
from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, ldexp
from libc.string cimport memcpy

from fastpca._runtime.native cimport doubles, new_array, new_vector
from fastpca._linalg.moments.native cimport Scaling


cdef cnp.ndarray _copy_or_zeros(const double* values, cnp.npy_intp size, bint wanted):
    cdef cnp.ndarray array = new_array(1, &size, False, not wanted)
    if wanted:
        memcpy(doubles(array), values, size * sizeof(double))
    return array


cdef class Answer:
    """Variances are held in units of 4 ** exponent, so they exist even where the true ones overflow.

    `values`, `total` and `rest` are the kept variances, the sum of all, and the sum of the others. The mean is
    `mean + mean_lo`. `scale` is None unless the columns are standardised, and `weight` if the rows' number is not
    known.
    """

    cdef public object settings, components, values, total, rest, exponent, mean, mean_lo, scale
    cdef public object weight, divisor, solver, names
    cdef object variances

    def __init__(
        self, settings, components, values, total, rest, exponent, mean, mean_lo, scale, weight, divisor, solver,
        names,
    ):
        self.settings, self.components, self.values, self.total, self.rest = settings, components, values, total, rest
        self.exponent, self.mean, self.mean_lo, self.scale = exponent, mean, mean_lo, scale
        self.weight, self.divisor, self.solver, self.names = weight, divisor, solver, names

    def __reduce__(self):
        return _unpickle, (
            type(self), self.settings, self.components, self.values, self.total, self.rest, self.exponent, self.mean,
            self.mean_lo, self.scale, self.weight, self.divisor, self.solver, self.names,
        )

    @classmethod
    def of(cls, solution, settings, names):
        """From the fields of a `Solution`."""
        cdef Answer self = (<type>cls).__new__(cls)
        cdef Scaling scaling
        scaling, self.values, self.components, self.rest, self.solver = <tuple>solution
        self.settings, self.names, self.weight = settings, names, scaling.accumulator.moments.weight[0]
        self.total, self.exponent, self.divisor = scaling.total, scaling.units.exponent, scaling.units.divisor
        self.mean = _copy_or_zeros(scaling.accumulator.moments.mean_hi, scaling.accumulator.moments.d, scaling.units.center)
        self.mean_lo = _copy_or_zeros(scaling.accumulator.moments.mean_lo, scaling.accumulator.moments.d, scaling.units.center)
        if scaling.units.standardize:
            self.scale = 1 / np.where(scaling.factor > 0, scaling.factor, 1)
        if scaling.single and cnp.PyArray_TYPE(self.components) != cnp.NPY_FLOAT:
            self.components = cnp.PyArray_Cast(self.components, cnp.NPY_FLOAT)
        self.variances = self.true_variances()  # now, so that an overflow is reported by the call that caused it
        return self

    @property
    def explained_variance(self):
        if self.variances is None:
            self.variances = self.true_variances()
        return self.variances

    cdef cnp.ndarray true_variances(self):
        cdef cnp.ndarray values = cnp.PyArray_FROM_OTF(self.values, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY)
        cdef Py_ssize_t i, count = cnp.PyArray_DIM(values, 0)
        cdef bint single = cnp.PyArray_ITEMSIZE(self.components) == 4, overflowed = False
        cdef cnp.ndarray result = new_vector(count, single)
        cdef int exponent = self.exponent
        cdef double value
        for i in range(count):
            value = ldexp(doubles(values)[i], 2 * exponent)
            overflowed |= value > FLT_MAX if single else value == INFINITY
            if single:
                (<float*>cnp.PyArray_DATA(result))[i] = <float>value
            else:
                doubles(result)[i] = value
        if overflowed:
            warn_overflow("explained_variance")
        return result


def _unpickle(cls, *fields):
    """Arrays sent out of band, as Dask sends them, may arrive unaligned."""
    return cls(*[np.require(field, None, "A") if isinstance(field, np.ndarray) else field for field in fields])


cdef class Result:
    """A read-only attribute of a model, which is a field of its answer."""

    cdef str field
    cdef dict __dict__

    def __init__(self, str field, str doc):
        self.field, self.__doc__ = field, doc

    @classmethod
    def __class_getitem__(cls, _):
        return cls

    def __get__(self, model, _):
        return self if model is None else getattr(model._fitted or model._solve(), self.field)

    def __set__(self, model, value):
        raise AttributeError("fitted attributes cannot be assigned; use fit_covariance to build a model")
