# A model's parameters, checked. Every `fit` and `partial_fit` does this, so it is compiled.

from collections import namedtuple
from functools import partial
from numbers import Integral, Real

from fastpca._runtime.checks import check_choice, check_integer, check_switch

from cpython.ref cimport Py_DECREF, Py_INCREF
from cpython.tuple cimport PyTuple_SET_ITEM

from fastpca._runtime.native cimport check_ddof, new_record

SOLVERS = ("auto", "covariance", "gram", "krylov", "svd")


def _check_components(n_components, name):
    if type(n_components) is int:
        return n_components if n_components >= 1 else check_integer(n_components, name, 1)
    expected = f'n_components must be None, a count, a share in (0, 1] or "mle", not {n_components!r}'
    if isinstance(n_components, bool) or not isinstance(n_components, (Real, str)):
        raise TypeError(expected)
    if isinstance(n_components, Integral) and int(n_components) >= 1:
        return int(n_components)
    if n_components == "mle":
        return "mle"
    if isinstance(n_components, str) or not 0 < float(n_components) <= 1:
        raise ValueError(expected)
    return float(n_components)


def _check_switch(value, name):
    return value if type(value) is bool else check_switch(value, name)


def _check_ddof(ddof, _name):
    return check_ddof(ddof)


# Each setting's name, default and check. A row added here is checked, shown, saved and taken from the estimator; it
# needs only its keyword in the constructors. New rows go last.
cdef tuple _SETTINGS = (
    ("n_components", None, _check_components),
    ("standardize", False, _check_switch),
    ("whiten", False, _check_switch),
    ("center", True, _check_switch),
    ("ddof", 1, _check_ddof),
    ("solver", "auto", partial(check_choice, choices=SOLVERS)),
)

cdef object _Settings = namedtuple(
    "Settings", [row[0] for row in _SETTINGS], defaults=[row[1] for row in _SETTINGS], module=__name__
)
Settings = _Settings
cdef tuple _DEFAULTS = tuple(_Settings())


def check_settings(owner):
    """The `Settings` that the attributes of `owner` give. Defaults are not checked, so they cost almost nothing."""
    cdef Py_ssize_t i
    cdef tuple row
    checked = new_record(_Settings, _DEFAULTS)
    for i in range(len(_SETTINGS)):
        row = <tuple>_SETTINGS[i]
        value = getattr(owner, row[0])
        if value is not row[1]:
            value = row[2](value, row[0])
            Py_DECREF(_DEFAULTS[i])
            Py_INCREF(value)
            PyTuple_SET_ITEM(checked, i, value)
    return checked
