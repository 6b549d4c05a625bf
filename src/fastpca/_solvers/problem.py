"""What a solver is asked, what it answers, and the passes over the data that the routes share."""

from __future__ import annotations

from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastpca._core import blocks
from fastpca._core.errors import raise_out_of_range
from fastpca._core.tables import check_ddof
from fastpca._core.tally import Scaling, Tally

if TYPE_CHECKING:
    from fastpca._sources import Source

EPS = float(np.finfo(np.float64).eps)
_LARGEST_SCATTER = 1e306  # in solver units, which later passes sum in; only huge weights reach it
SOLVERS = ("auto", "covariance", "gram", "krylov", "svd")


class Settings(NamedTuple):
    """A model's checked parameters."""

    n_components: int | float | str | None
    standardize: bool
    whiten: bool
    center: bool
    ddof: float
    solver: str


def check_settings(n_components: Any, standardize: Any, whiten: Any, center: Any, ddof: Any, solver: Any) -> Settings:
    if type(n_components) is int:
        if n_components < 1:
            raise ValueError(f"n_components must be at least 1, not {n_components}")
    elif n_components is not None:
        n_components = _check_rule(n_components)
    if solver not in SOLVERS:
        raise ValueError(f"solver must be one of {SOLVERS}, not {solver!r}")
    if not type(standardize) is type(whiten) is type(center) is bool:
        for name, value in (("standardize", standardize), ("whiten", whiten), ("center", center)):
            if value not in (True, False):
                raise TypeError(f"{name} must be True or False, not {value!r}")
        standardize, whiten, center = bool(standardize), bool(whiten), bool(center)
    return tuple.__new__(Settings, (n_components, standardize, whiten, center, check_ddof(ddof), solver))


def _check_rule(n_components: Any) -> int | float | str:
    expected = f'n_components must be None, a count, a share in (0, 1] or "mle", not {n_components!r}'
    if isinstance(n_components, bool) or not isinstance(n_components, Real | str):
        raise TypeError(expected)
    if isinstance(n_components, Integral) and int(n_components) >= 1:
        return int(n_components)
    if n_components == "mle":
        return "mle"
    if isinstance(n_components, str) or not 0 < float(n_components) <= 1:
        raise ValueError(expected)
    return float(n_components)


class Solution(NamedTuple):
    """Variances in the scaling's units, descending, with noise set to 0."""

    scaling: Scaling
    values: np.ndarray
    axes: np.ndarray
    rest: float  # the variance outside the axes
    solver: str


def tally_rows(source: Source, diagonal: bool = False, allow_single: bool = False) -> Tally:
    task = partial(blocks.tally, diagonal=diagonal, allow_single=allow_single)
    return source.reduce(task, Tally.merge, 1 if diagonal else source.shape[1] // 2)


def scale_rows(source: Source, settings: Settings, diagonal: bool, allow_single: bool = False) -> Scaling:
    tally = tally_rows(source, diagonal, allow_single)
    divisor = tally.divisor(settings.ddof, source.weighted)
    scaling = Scaling(tally, divisor, source.single, settings.center, settings.standardize)
    if tally.weight * scaling.total > _LARGEST_SCATTER:
        raise_out_of_range()
    return scaling


def scores_noise(d: int) -> float:
    """The variance that float64 rounding adds to scores, as a share of the columns' variances."""
    return (4 + d / 4) * EPS**2
