# A model's parameters, checked. Every `fit` and `partial_fit` does this, so it is compiled.

from collections import namedtuple
from functools import partial
from numbers import Integral, Real

import numpy as np

from fastpca._runtime.checks import check_choice, check_integer, check_positive, check_sentinel, check_switch

from cpython.ref cimport Py_DECREF, Py_INCREF
from cpython.tuple cimport PyTuple_SET_ITEM

from fastpca._runtime.native cimport check_ddof, new_record

SOLVERS = ("auto", "covariance", "gram", "krylov", "svd")
RULES = ("mle", "parallel", "gavish-donoho")  # for the number of components
OUTPUT_TYPES = ("numpy", "input")


def _check_components(n_components, name):
    if type(n_components) is int:
        return n_components if n_components >= 1 else check_integer(n_components, name, 1)
    expected = f"n_components must be None, a count, a share in (0, 1] or one of {RULES}, not {n_components!r}"
    if isinstance(n_components, bool) or not isinstance(n_components, (Real, str)):
        raise TypeError(expected)
    if isinstance(n_components, Integral) and int(n_components) >= 1:
        return int(n_components)
    if n_components in RULES:
        return str(n_components)
    if isinstance(n_components, str) or not 0 < float(n_components) <= 1:
        raise ValueError(expected)
    return float(n_components)


cdef _check_option(value, name, tuple words, bint per_column):
    """A switch, one of these words, or maybe numbers for the columns, which are checked once those are known."""
    if type(value) is bool or (isinstance(value, str) and value in words):
        return value
    if per_column and not isinstance(value, (str, bytes)) and hasattr(value, "__len__") and getattr(value, "ndim", 1):
        return value
    try:
        return check_switch(value, name)
    except TypeError:
        others = [f'"{word}"' for word in words] + ["a number for each column"] * per_column
        raise TypeError(f"{name} must be True or False, or {' or '.join(others)}, not {value!r}") from None


def _check_standardize(value, name):
    return _check_option(value, name, ("pareto", "patterson"), True)


def _check_whiten(value, name):
    return _check_option(value, name, ("zca",), False)


def _check_center(value, name):
    return _check_option(value, name, (), True)


def _check_feature_weight(value, name):
    if isinstance(value, (str, bytes)) or not hasattr(value, "__len__"):
        raise TypeError(f"{name} must be None or a number for each column, not {value!r}")
    return value


def _check_ddof(ddof, _name):
    return check_ddof(ddof)


def _check_missing_values(value, name):
    """Every NaN becomes the default itself, which can then be told by its identity."""
    value = check_sentinel(value, name)
    return value if value == value else np.nan


# Each setting's name, default and check. A row added here is checked, shown, saved and taken from the estimator; it
# needs only its keyword in the constructors. New rows go last.
cdef tuple _SETTINGS = (
    ("n_components", None, _check_components),
    ("standardize", False, _check_standardize),
    ("whiten", False, _check_whiten),
    ("center", True, _check_center),
    ("ddof", 1, _check_ddof),
    ("solver", "auto", partial(check_choice, choices=SOLVERS)),
    ("feature_weight", None, _check_feature_weight),
    ("clip", None, check_positive),
    ("output_type", "numpy", partial(check_choice, choices=OUTPUT_TYPES)),
    ("missing", "raise", partial(check_choice, choices=("raise", "em", "mean"))),
    ("missing_values", np.nan, _check_missing_values),
)

cdef object _Settings = namedtuple(
    "Settings", [row[0] for row in _SETTINGS], defaults=[row[1] for row in _SETTINGS], module=__name__
)
Settings = _Settings
cdef tuple _DEFAULTS = tuple(_Settings())
cdef Py_ssize_t STANDARDIZE, CENTER, FEATURE_WEIGHT, CLIP, MISSING, MISSING_VALUES
STANDARDIZE, CENTER, FEATURE_WEIGHT, CLIP, MISSING, MISSING_VALUES = map(
    _Settings._fields.index, ("standardize", "center", "feature_weight", "clip", "missing", "missing_values")
)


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
    if (<tuple>checked)[CLIP] is not None and (<tuple>checked)[STANDARDIZE] is False:
        raise ValueError("clip limits standardised values, so it needs standardize")
    if (<tuple>checked)[CLIP] is not None and (<tuple>checked)[MISSING] == "em":
        raise ValueError('missing="em" takes the rows to be Gaussian, which clipped ones are not; use missing="mean"')
    if (<tuple>checked)[MISSING_VALUES] is not _DEFAULTS[MISSING_VALUES] and (<tuple>checked)[MISSING] == "raise":
        raise ValueError('missing_values marks gaps, so it needs missing="mean" or "em"')
    return checked


cpdef bint has_column_rules(settings) except -1:
    """Whether the columns need more than the two switches `center` and `standardize`."""
    cdef tuple fields = <tuple>settings
    return (
        type(fields[STANDARDIZE]) is not bool or type(fields[CENTER]) is not bool
        or fields[FEATURE_WEIGHT] is not None or fields[CLIP] is not None
    )
