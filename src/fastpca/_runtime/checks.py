"""Checks of plain arguments and of sizes, for every layer. Each returns its argument as a built-in type."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from math import isfinite, isinf, isnan, nan
from numbers import Real
from typing import Any

from fastpca._runtime.errors import check_memory
from fastpca._runtime.platform import memory_limit

_ORDER_THAT_ALWAYS_FITS = 1000


def check_integer(value: Any, name: str, least: int, most: int | None = None, limit: str = "") -> int:
    """`limit` says where `most` comes from, such as "min(n, d)"."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or getattr(value, "ndim", 0) > 0:
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = operator.index(value)
    if most is None and number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    if most is not None and not least <= number <= most:
        raise ValueError(f"{name} must be from {least} to {limit and limit + ' = '}{most}, not {number}")
    return number


def check_positive(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not (isfinite(value) and float(value) > 0):
        raise ValueError(f"{name} must be positive and finite, not {value}")
    return float(value)


def check_switch(value: Any, name: str) -> bool:
    if getattr(value, "ndim", 0) > 0 or value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_choice(value: Any, name: str, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {tuple(choices)}, not {value!r}")
    return str(value)


def matrices_fit(order: int, copies: float) -> bool:
    """Whether the process may hold this many square float64 matrices."""
    return order <= _ORDER_THAT_ALWAYS_FITS or 8.0 * copies * order**2 <= memory_limit()


def check_matrices_fit(order: int, copies: float, what: str = "covariance matrix") -> None:
    if not matrices_fit(order, copies):
        check_memory(8.0 * copies * order**2, f"a {order} x {order} {what}, with its workspace,")


def check_sentinel(value: Any, name: str) -> float:
    """The number that marks a gap. None and pandas' NA, which are read as NaN, stand for NaN."""
    if value is None or type(value).__name__ == "NAType":
        return nan
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be one number, not {value!r}")
    if isinf(value):
        raise ValueError(f"{name} cannot be {value}: infinity is never a gap")
    return nan if isnan(value) else float(value)
