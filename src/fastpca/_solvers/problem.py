"""What a solver answers, and the passes over the data that the routes share."""

from __future__ import annotations

from functools import partial
from operator import iadd
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastpca._linalg import blocks
from fastpca._linalg.moments.native import Accumulator, Scaling
from fastpca._runtime.errors import raise_out_of_range
from fastpca._solvers.column_rules import scale_moments

if TYPE_CHECKING:
    from fastpca._solvers.native import Settings
    from fastpca._solvers.precision import CheapProducts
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


def _column_moments(weights: np.ndarray | None, block: blocks.Block, _: object) -> list[Accumulator]:
    return [blocks.accumulate(block, weights, diagonal=True)]


def accumulate_rows(source: Source, diagonal: bool = False, cheap: CheapProducts | None = None) -> Accumulator:
    if diagonal and source.column_moments is not None:
        return source.column_moments.copy()
    if diagonal and source.by_columns:
        task = partial(_column_moments, source.weights)
        return blocks.join_columns(source.reduce_columns(task, iadd, (None, None, None), drop_unweighted=False))
    summed = cheap.moments if cheap else partial(blocks.accumulate, diagonal=diagonal)
    return source.reduce(summed, Accumulator.merge, 1 if diagonal else source.shape[1] // 2)


def scale_rows(source: Source, settings: Settings, diagonal: bool, cheap: CheapProducts | None = None) -> Scaling:
    accumulator = accumulate_rows(source, diagonal, cheap)
    divisor = accumulator.divisor(settings.ddof, source.weighted)
    scaling = scale_moments(accumulator, divisor, source.single, settings)
    if accumulator.weight * scaling.total > _LARGEST_SCATTER:
        raise_out_of_range()
    return scaling
