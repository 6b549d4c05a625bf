"""The limit of routes that add up whole rows, as Gram and Krylov do.

Each such sum carries the rounding of the widest columns. A variance below that is zero, unless there are columns so
narrow that it may be theirs; only a route that keeps the columns apart can then tell.
"""

from __future__ import annotations

from fastpca._core.tally import Scaling
from fastpca._core.widths import Widths
from fastpca._solvers.problem import scores_noise

_NARROW = 1e14  # times the rounding; a column below this may hold variances that the rounding disturbs
_CLEAR = 1e10  # times the rounding; a variance above this keeps all its promised digits


def rounding(scaling: Scaling, terms: int) -> float:
    """The variance that rounding leaves in a sum of this many rows."""
    return scores_noise(terms) * scaling.total


def may_be_hidden(value: float, scaling: Scaling, terms: int) -> bool:
    level = rounding(scaling, terms)
    return value < _CLEAR * level and Widths(scaling).least_variance < _NARROW * level
