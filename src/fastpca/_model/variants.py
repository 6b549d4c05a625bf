"""Altered copies of a fitted model, for what scikit-learn's interface asks beyond the core's."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np

from fastpca._linalg.products.native import multiply
from fastpca._model.fitted import Fitted


def changed(fitted: Fitted, **fields: Any) -> Fitted:
    other = copy(fitted)  # which leaves behind all that was derived
    for name, value in fields.items():
        setattr(other, name, value)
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


def fix_null_axes(fitted: Fitted) -> None:
    """In place: the axes of zero variance, which rounding would otherwise pick, become a function of the others' span.

    They score zero on the training rows but not on new ones, where weights and repeated rows must still agree.
    """
    if fitted.values[-1] > 0:
        return
    live, null = np.split(fitted.components, [fitted.rank])
    unit = np.count_nonzero(null, axis=1) == 1  # a constant column keeps its own axis
    count, room = int((~unit).sum()), fitted.n_features - fitted.rank - int(unit.sum())
    if not count or room == 1:
        return
    axes = np.random.default_rng(0).standard_normal((count, fitted.n_features))
    varying = ~null[unit].any(axis=0)
    # Where little of the random vectors is left, a second round removes what rounding left of the first.
    for _ in range(1 if room - count > fitted.n_features / 2 else 2):
        axes = np.linalg.qr(((axes - multiply(multiply(axes, live.T), live)) * varying).T)[0].T
    null[~unit] = axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
