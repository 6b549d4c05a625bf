"""How many components to keep."""

from __future__ import annotations

from functools import lru_cache
from math import lgamma, log, pi
from typing import TYPE_CHECKING

import numpy as np

from fastpca._accuracy.native import rest_is_resolved
from fastpca._linalg.moments.native import Scaling
from fastpca._solvers.problem import Solution

if TYPE_CHECKING:
    from fastpca._solvers.native import Settings

_SHARE_ULPS = 8  # of rounding allowed when a share is compared with its target
_TIED = 1e-9
_FEW_COLUMNS = 32  # so few that axes of no variance cost nothing; scikit-learn's checks expect them


def most_components(settings: Settings, rows: float, d: int, weight: float = 0) -> int:
    """How many variances must be found: the count asked for, or else all min(n, d) of them.

    The rows' total `weight` allows as many components as repeated rows would. Those beyond `rows` have no variance,
    so a wide table gets them only on request.
    """
    n = max(rows, weight)
    limit = d if n >= d else int(n)
    wanted = settings.n_components
    if type(wanted) is int:
        if wanted > limit:
            raise ValueError(f"n_components={wanted} must be at most min(n_samples, n_features) = {limit}")
        return wanted
    if wanted == "mle" and n < d:
        raise ValueError(f'n_components="mle" needs at least as many rows as columns, not {n:g} and {d}')
    return limit if d <= _FEW_COLUMNS or wanted == "mle" else int(min(limit, rows))


def reaching_share(share: float, values: np.ndarray, scaling: Scaling) -> int | None:
    """The fewest leading values that make up this share of the total; None if all of them do not."""
    if share == 1:
        nonzero = int(np.count_nonzero(values))
        return max(nonzero, 1) if nonzero < len(values) else None
    reached = np.cumsum(values) >= share * scaling.total * (1 - _SHARE_ULPS * scaling.eps)
    return int(reached.argmax()) + 1 if reached.any() else None


def most_likely_count(values: np.ndarray, n: float) -> int:
    """The rank with the most evidence under probabilistic PCA, given all d variances.

    Minka, "Automatic choice of dimensionality for PCA" (2000), equation 30.
    """
    d, rank = len(values), int(np.count_nonzero(values))
    if rank < d or d == 1:
        return max(rank, 1)
    logs = np.log(values)
    noise = np.cumsum(values[::-1])[::-1] / np.arange(d, 0, -1)
    # Sums over the pairs i < j with i kept. Tied pairs say nothing about the axes, and are left out.
    gaps = inner = prior = 0.0
    free_pairs = np.zeros(d)  # for each kept i, how many j are beyond the kept ones and not tied with it
    evidence = []
    for k in range(1, d):
        distinct = values[: k - 1] - values[k - 1] > _TIED * values[: k - 1]
        free_pairs[: k - 1] -= distinct
        inner += np.sum(np.log1p(-values[k - 1] / values[: k - 1][distinct]) - logs[k - 1])
        later = values[k:][values[k - 1] - values[k:] > _TIED * values[k - 1]]
        free_pairs[k - 1] = len(later)
        gaps += np.sum(np.log(values[k - 1] - later) + log(n))
        paired = np.flatnonzero(free_pairs[:k])
        outer = free_pairs[paired] @ (np.log1p(-noise[k] / values[paired]) - log(noise[k]))
        prior += lgamma((d - k + 1) / 2) - (d - k + 1) / 2 * log(pi) - log(2)
        likelihood = -n / 2 * (logs[:k].sum() + (d - k) * log(noise[k]))
        parameters = d * k - k * (k + 1) / 2 + k
        evidence.append(prior + likelihood + parameters / 2 * log(2 * pi) - (gaps + inner + outer + k * log(n)) / 2)
    return int(np.argmax(evidence)) + 1


@lru_cache(1)  # a route may ask before it finds the axes, and again after
def _count_above_noise(rule: str, values: bytes, variances: bytes, rows: int) -> int:
    if rule == "parallel":
        from fastpca._solvers.rules.parallel_analysis import count_above_noise

        return count_above_noise(np.frombuffer(values), np.frombuffer(variances), rows)
    from fastpca._solvers.rules.hard_threshold import count_above_threshold

    return count_above_threshold(np.frombuffer(values), rows, len(np.frombuffer(variances)))


def count_of_signal(rule: str, values: np.ndarray, scaling: Scaling) -> int:
    """The components that stand out from noise; at least one. Constant columns are left out."""
    weight, variances = scaling.accumulator.weight, scaling.variance[scaling.variance > 0]
    rows = round(weight) - scaling.center
    if rows < 1:
        raise ValueError(f'n_components="{rule}" needs the number of rows, but the weights sum to only {weight:g}')
    if not len(variances):
        return 1
    return max(_count_above_noise(rule, values.tobytes(), variances.tobytes(), rows), 1)


def kept_count(settings: Settings, values: np.ndarray, scaling: Scaling, most: int) -> int:
    rule = settings.n_components
    if type(rule) is float:
        return min(reaching_share(rule, values, scaling) or most, most)
    if rule == "mle":
        return most_likely_count(values, scaling.accumulator.weight)
    if type(rule) is str:
        return min(count_of_signal(rule, values, scaling), most)
    return most


def must_be_resolved(settings: Settings, values: np.ndarray, scaling: Scaling, most: int, product_error: float) -> int:
    """How many variances: the kept ones, or all if the rest is too small to be found by subtraction."""
    if type(settings.n_components) is str:
        return scaling.accumulator.d
    kept = min(kept_count(settings, values, scaling, most), len(values))
    return kept if rest_is_resolved(scaling, values, kept, product_error) else scaling.accumulator.d


def truncate(
    settings: Settings,
    scaling: Scaling,
    values: np.ndarray,
    axes: np.ndarray,
    most: int,
    solver: str,
    possible: int,
) -> Solution:
    """Keep what was asked for from values whose noise is zeroed, of which at most `possible` can be nonzero."""
    count = most if type(settings.n_components) is int else kept_count(settings, values, scaling, most)
    rest = sum(values[count:].tolist()) if len(values) >= possible else scaling.total - sum(values.tolist())
    if count < len(values):
        values, axes = values[:count], axes[:count].copy() if count < len(axes) else axes
    return tuple.__new__(Solution, (scaling, values, axes, rest, solver))
