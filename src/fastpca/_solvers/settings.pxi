# A model's parameters, checked. Every `fit` and `partial_fit` does this, so it is compiled.

from collections import namedtuple
from numbers import Integral, Real

from fastpca._runtime.native cimport check_ddof, new_record

SOLVERS = ("auto", "covariance", "gram", "krylov", "svd")

cdef object _Settings = namedtuple("Settings", "n_components standardize whiten center ddof solver", module=__name__)
Settings = _Settings


def check_settings(n_components, standardize, whiten, center, ddof, solver):
    if type(n_components) is int:
        if n_components < 1:
            raise ValueError(f"n_components must be at least 1, not {n_components}")
    elif n_components is not None:
        n_components = _check_rule(n_components)
    if solver != "auto" and solver not in SOLVERS:
        raise ValueError(f"solver must be one of {SOLVERS}, not {solver!r}")
    return new_record(_Settings, (
        n_components, _switch(standardize, "standardize"), _switch(whiten, "whiten"), _switch(center, "center"),
        check_ddof(ddof), solver,
    ))


cdef inline bint _switch(value, str name) except -1:
    if type(value) is not bool and value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return value


cdef _check_rule(n_components):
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
