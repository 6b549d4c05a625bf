# What a model keeps of a solver's answer. In Python, this took a third of a small fit.

import numpy as np

from fastpca._runtime.errors import warn_overflow

cimport cython
cimport numpy as cnp
from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, ldexp
from libc.string cimport memcpy

from fastpca._accuracy.native cimport needs_double_scores
from fastpca._runtime.native cimport doubles, new_array, new_vector
from fastpca._linalg.moments.native cimport Scaling
from fastpca._kernels.abi.moments cimport MomentsView


cdef cnp.ndarray _copy_or_zeros(const double* values, cnp.npy_intp size, bint wanted):
    cdef cnp.ndarray array = new_array(1, &size, False, not wanted)
    if wanted:
        memcpy(doubles(array), values, size * sizeof(double))
    return array


cdef cnp.ndarray true_variances(scaled, int exponent, bint single):
    """From variances in units of 4 ** exponent."""
    cdef cnp.ndarray values = cnp.PyArray_FROM_OTF(scaled, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY)
    cdef Py_ssize_t i, count = cnp.PyArray_DIM(values, 0)
    cdef bint overflowed = False
    cdef cnp.ndarray result = new_vector(count, single)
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


cdef class FitFields:
    """The base of `Fitted`. It holds in C the fields of `FitState` that every fit sets."""

    cdef public object settings, solver, names, components, values, total, rest, exponent, mean, mean_lo, scale
    cdef public object weight, divisor, layout
    cdef object variances

    @property
    def explained_variance(self):
        with cython.critical_section(self):  # without the GIL, one reader could free what another is about to return
            if self.variances is None:
                self.variances = true_variances(self.values, self.exponent, cnp.PyArray_ITEMSIZE(self.components) == 4)
            return self.variances


def new_fit(type cls, solution, settings, names):
    """A `Fitted`, which is `cls`, from the fields of a `Solution`."""
    cdef Scaling scaling
    scaling, values, components, rest, solver = <tuple>solution
    cdef const MomentsView* moments = &scaling.accumulator.moments
    cdef FitFields fitted = cls.__new__(cls)
    if scaling.single and cnp.PyArray_TYPE(components) != cnp.NPY_FLOAT:
        if needs_double_scores(scaling, values, components):
            fitted.precise_components = components
        components = cnp.PyArray_Cast(components, cnp.NPY_FLOAT)
    fitted.settings, fitted.solver, fitted.names = settings, solver, names
    fitted.components, fitted.values, fitted.total, fitted.rest = components, values, scaling.total, rest
    fitted.exponent, fitted.weight, fitted.divisor = scaling.units.exponent, moments.weight[0], scaling.units.divisor
    cdef bint center = scaling.units.center
    fitted.mean = _copy_or_zeros(moments.mean_hi, moments.d, center)
    fitted.mean_lo = _copy_or_zeros(moments.mean_lo, moments.d, center)
    if not center and settings.missing == "mean":
        fitted.column_means = _copy_or_zeros(moments.mean_hi, moments.d, True)
    if scaling.origin is not None:
        fitted.mean[:] = scaling.origin
    if scaling.by_deviation:
        fitted.scale = 1 / np.where(scaling.factor > 0, scaling.factor, 1)
    elif scaling.column_scale is not None:
        fitted.scale = scaling.column_scale
        if settings.feature_weight is not None:
            fitted.scale, fitted.unweighted_scale = fitted.scale / settings.feature_weight, fitted.scale
    # These are found now, so that an overflow is reported by the call that caused it.
    fitted.variances = true_variances(values, scaling.units.exponent, cnp.PyArray_ITEMSIZE(components) == 4)
    return fitted


cdef class Result:
    """A field of a model's fit. Arrays are read-only, because other results are derived from them."""

    cdef str field, axes
    cdef dict __dict__

    def __init__(self, str field, str doc, str axes=""):
        """`axes` has a letter, k or d, for each axis of a result that can carry labels."""
        self.field, self.__doc__, self.axes = field, doc, axes

    @classmethod
    def __class_getitem__(cls, _):
        return cls

    def __get__(self, model, _):
        if model is None:
            return self
        fitted = model._stream.fitted or model._fitted()
        value = getattr(fitted, self.field)
        if self.axes and (<FitFields>fitted).layout is not None:
            return fitted.labelled(value, self.axes)
        if cnp.PyArray_Check(value):
            cnp.PyArray_CLEARFLAGS(value, cnp.NPY_ARRAY_WRITEABLE)
        return value

    def __set__(self, model, value):
        raise AttributeError("fitted attributes cannot be assigned; use fit_covariance to build a model")
