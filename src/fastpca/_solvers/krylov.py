"""The Krylov route: a few leading components, from passes that each multiply the covariance by a block of vectors.

One run of Lanczos resolves variances down to a fixed fraction of its largest. Those are then locked, and the next
run works on what is orthogonal to them, at its own scale.
"""

from __future__ import annotations

import operator
from functools import partial
from math import acosh, log

import numpy as np

from fastpca._accuracy.native import Widths, rest_is_resolved, tolerance, zero_noise
from fastpca._linalg import blocks, orthonormal
from fastpca._linalg.distances import Metric, distances
from fastpca._linalg.moments.native import Scaling
from fastpca._runtime.errors import check_memory
from fastpca._solvers import lanczos
from fastpca._solvers.counting import kept_count, most_components, reaching_share
from fastpca._solvers.native import Settings
from fastpca._solvers.problem import Solution, scores_noise
from fastpca._sources import Source

BLOCK_WIDTH = 8
_MOST_PASSES = 20_000
_RESOLVED_RANGE = 1e-14  # a run's absolute error, as a share of its largest variance, with a margin
_TIED = 1e-6  # a block finds at most its own width of variances this close together
_FIRST_GUESS = 16  # components sought at first for a share


class _TooSlowError(Exception):
    """An exact route would finish sooner."""


class _Search:
    def __init__(self, source: Source, scaling: Scaling, budget: float) -> None:
        """`budget` is what an exact route would cost, in passes."""
        self.source, self.scaling, self.budget = source, scaling, budget
        self.passes, self.centering = 0.0, scaling.centering
        self.widths = Widths(scaling, scores_noise(source.shape[1]), scores_noise(max(source.shape)))
        self.tolerance = 0.5 * tolerance(scaling.eps)
        self.noise = scaling.floor + scores_noise(source.shape[1]) * scaling.variance
        self.unit = max(scaling.total, 1e-300)  # keeps the squares of residuals in range

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        self.passes += len(vectors) / BLOCK_WIDTH
        if self.passes > _MOST_PASSES:
            raise np.linalg.LinAlgError(f"the Krylov solver did not converge in {_MOST_PASSES} passes over X")
        task = partial(_scatter_times, centering=self.centering, vectors=vectors)
        image = self.source.reduce(task, operator.iadd, 2 * len(vectors), drop_unweighted=True)
        image /= self.scaling.divisor * self.unit
        return image

    def run(self, locked: np.ndarray, wanted: int, width: int = BLOCK_WIDTH) -> tuple[np.ndarray, np.ndarray]:
        """Some of the `wanted` largest eigenpairs orthogonal to `locked`; all, as zeros, if only noise is left."""
        d = locked.shape[1]
        check_memory(8.0 * d * (len(locked) + lanczos.capacity(wanted, width) + wanted), "the Krylov basis")
        space = lanczos.Lanczos(self.multiply, locked, wanted, width)
        unchecked = 0
        while True:
            space.extend()
            unchecked -= 1
            if space.size < space.room and (space.size < wanted + width or unchecked > 0):
                continue
            values, combinations, residuals = space.ritz(wanted + width)
            if self._is_noise(values[0] * self.unit, space, combinations):
                return np.zeros(wanted), space.vectors(combinations[:wanted])
            count = int(np.count_nonzero(values[:wanted] >= values[0] * _RESOLVED_RANGE / self.tolerance))
            shortfall = float((residuals[:count] / values[:count]).max()) / self.tolerance
            if shortfall <= 1:
                tied = values[width - 1 : count] >= (1 - _TIED) * values[: max(count - width + 1, 0)]
                if tied[: count - width].any() and width < wanted and space.size < space.room:
                    return self.run(locked, wanted, min(4 * width, wanted))
                return values[:count] * self.unit, space.vectors(combinations[:count])
            remaining = _passes_to_converge(values[count - 1], values[min(count + width, len(values)) - 1], shortfall)
            if remaining * width / BLOCK_WIDTH > self.budget or self.passes > 2 * self.budget:
                raise _TooSlowError
            unchecked = int(min(remaining / 4, 4, log(shortfall) / 4))

    def _is_noise(self, value: float, space: lanczos.Lanczos, combinations: np.ndarray) -> bool:
        if self.widths.may_hide(value):
            raise _TooSlowError
        if value <= self.widths.rounding:
            return True
        if value > self.widths.most_noise:
            return False
        if value > np.einsum("j,j", np.square(space.vectors(combinations[:1])[0]), self.noise):
            return False
        if value > 1e-6 * self.widths.least_variance:
            raise _TooSlowError  # the rounding of wide columns hides the variances of narrow ones
        return True

    def sharpened(self, locked: np.ndarray, values: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """One more product, so that less of these axes leaks into the far smaller variances after them."""
        axes = self.multiply(axes) * (self.unit / values[:, None])
        for _ in range(2):  # the first removal leaves the rounding of a part that may be far larger than the axes
            lanczos.remove_span(axes, locked)
        orthonormal.polish(axes)
        return axes

    def rest_is_resolved(self, values: np.ndarray) -> bool:
        return rest_is_resolved(self.scaling, values, len(values), self.scaling.accumulator.product_error)

    def rest(self, values: np.ndarray, axes: np.ndarray) -> float:
        if self.rest_is_resolved(values):
            return self.scaling.total - values.sum()
        task = partial(_summed_residuals, centering=self.centering, axes=axes)
        rest = self.source.reduce(task, operator.add, 2 * len(axes), 2, drop_unweighted=True) / self.scaling.divisor
        if self.widths.may_hide(rest):
            raise _TooSlowError
        outside = (1 - np.einsum("ij,ij->j", axes, axes)).clip(min=0)
        return rest if rest > np.einsum("j,j", outside, self.noise) else 0.0


def _scatter_times(
    block: blocks.Block, weights: np.ndarray | None, centering: blocks.Centering, vectors: np.ndarray
) -> np.ndarray:
    return blocks.scatter_times(block, centering, vectors, weights)


def _summed_residuals(
    block: blocks.Block, weights: np.ndarray | None, centering: blocks.Centering, axes: np.ndarray
) -> float:
    residuals = distances(block, Metric(centering, axes))
    return float(np.sum(residuals if weights is None else residuals * weights))


def _passes_to_converge(last_wanted: float, beyond: float, shortfall: float) -> float:
    """By the Chebyshev bound on the gap between two Ritz values."""
    if beyond <= 0:
        return 1
    return log(shortfall) / max(acosh(max(2 * last_wanted / beyond - 1, 1)), 1e-9)


def _find(search: _Search, settings: Settings, most: int) -> tuple[np.ndarray, np.ndarray]:
    share = settings.n_components if type(settings.n_components) is float else None
    values, axes = np.zeros(0), np.zeros((0, search.source.shape[1]))
    while True:
        wanted = most - len(values) if share is None else min(most - len(values), max(len(values), _FIRST_GUESS))
        found, vectors = search.run(axes, wanted)
        values = np.concatenate([values, found])
        reached = share is not None and reaching_share(share, values, search.scaling) is not None
        done = reached or len(values) == most
        if found[0] > 0 and not (done and search.rest_is_resolved(values)):
            vectors = search.sharpened(axes, found, vectors)
        axes = np.concatenate([axes, vectors])
        if done:
            order = np.argsort(-values, kind="stable")
            return values[order], axes[order]


def solve(source: Source, settings: Settings, scaling: Scaling, budget: float) -> Solution | None:
    """None if an exact route, which costs `budget` passes, should take over."""
    d = source.shape[1]
    most = most_components(settings, max(source.counted_rows(), scaling.accumulator.weight), d)
    search = _Search(source, scaling, budget)
    try:
        values, axes = _find(search, settings, most)
        values[source.counted_rows() - settings.center :] = 0
        rank = zero_noise(scaling, values, axes, scores_noise(d), 0)
        count = kept_count(settings, values, scaling, len(values))
        rest = search.rest(values[:count], axes[:count]) if rank >= count < d else 0.0
    except _TooSlowError:
        return None
    return Solution(scaling, values[:count], axes[:count], rest, "krylov")
