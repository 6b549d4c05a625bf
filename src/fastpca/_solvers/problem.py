"""What a solver answers, and the passes over the data that the routes share."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastpca._linalg import blocks
from fastpca._linalg.moments.native import Accumulator, Scaling
from fastpca._runtime.errors import raise_out_of_range

if TYPE_CHECKING:
    from fastpca._solvers.native import Settings
    from fastpca._sources import Source

EPS = float(np.finfo(np.float64).eps)
_LARGEST_SCATTER = 1e306  # in solver units, which later passes sum in; only huge weights reach it


class Solution(NamedTuple):
    """Variances in the scaling's units, descending, with noise set to 0."""

    scaling: Scaling
    values: np.ndarray
    axes: np.ndarray
    rest: float  # the variance outside the axes
    solver: str


def accumulate_rows(source: Source, diagonal: bool = False, allow_single: bool = False) -> Accumulator:
    task = partial(blocks.accumulate, diagonal=diagonal, allow_single=allow_single)
    return source.reduce(task, Accumulator.merge, 1 if diagonal else source.shape[1] // 2)


def scale_rows(source: Source, settings: Settings, diagonal: bool, allow_single: bool = False) -> Scaling:
    accumulator = accumulate_rows(source, diagonal, allow_single)
    divisor = accumulator.divisor(settings.ddof, source.weighted)
    scaling = Scaling(accumulator, divisor, source.single, settings.center, settings.standardize)
    if accumulator.weight * scaling.total > _LARGEST_SCATTER:
        raise_out_of_range()
    return scaling


def scores_noise(d: int) -> float:
    """The variance that float64 rounding adds to scores, as a share of the columns' variances."""
    return (4 + d / 4) * EPS**2
