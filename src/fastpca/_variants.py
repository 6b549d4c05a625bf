"""Altered copies of a fitted model, for what scikit-learn's interface asks beyond the core's."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np

from fastpca._core.products import multiply
from fastpca._fitted import Fitted


def changed(fitted: Fitted, **fields: Any) -> Fitted:
    other = copy(fitted)  # which leaves behind all that was derived
    vars(other).update(fields)
    return other


def without_axes(fitted: Fitted) -> Fitted:
    """All the variance is noise."""
    return changed(fitted, components=fitted.components[:0], values=fitted.values[:0], rest=fitted.total)


def floored(fitted: Fitted) -> Fitted:
    """Each variance of zero becomes eps times the total, or the least of the others if that is less."""
    others = fitted.n_features - fitted.n_components
    if fitted.rank == fitted.n_components and (fitted.rest > 0 or not others):
        return fitted
    floor = float(np.finfo(fitted.components.dtype).eps) * (fitted.total or 1)
    floor = fitted.values[: fitted.rank].min(initial=floor)
    return changed(fitted, values=np.maximum(fitted.values, floor), rest=fitted.rest or floor * others)


def inverted(fitted: Fitted) -> Fitted:
    """The same axes with the reciprocal of every variance, so its covariance is the precision. None may be zero."""
    return changed(
        fitted,
        values=1 / fitted.values,
        rest=(fitted.n_features - fitted.n_components) / (fitted.noise or 1),
        exponent=-fitted.exponent,
        scale=None if fitted.scale is None else 1 / fitted.scale,
    )


def with_fixed_null_axes(fitted: Fitted) -> Fitted:
    """The axes of zero variance, which rounding would otherwise pick, become a function of the others' span.

    They score zero on the training rows but not on new ones, where weights and repeated rows must still agree.
    """
    if fitted.values[-1] > 0:
        return fitted
    axes = fitted.components
    free = (fitted.values == 0) & (np.count_nonzero(axes, axis=1) > 1)  # a constant column keeps its unit axis
    if not free.any() or len(axes) - free.sum() == fitted.n_features - 1:
        return fitted
    kept = axes[~free].astype(np.float64, copy=False)
    null = np.random.default_rng(0).standard_normal((int(free.sum()), fitted.n_features))
    for _ in range(2):  # the second round removes what rounding left of the first
        null = np.linalg.qr((null - multiply(multiply(null, kept.T), kept)).T)[0].T
    axes = axes.copy()
    axes[free] = null * np.sign(np.take_along_axis(null, np.abs(null).argmax(axis=1)[:, None], axis=1))
    return changed(fitted, components=axes)
