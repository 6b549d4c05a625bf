"""The Krylov route: a few leading components, from passes that each multiply the covariance by a block of vectors.

One run of Lanczos resolves variances down to a fixed fraction of its largest, and at most a block's width of tied
ones. Those are then locked, and the next run works on what is orthogonal to them, at its own scale.
"""

from __future__ import annotations

import operator
from functools import partial
from math import inf, log
from typing import NamedTuple

import numpy as np

from fastpca._accuracy.native import RowSums, rest_is_resolved, tolerance, zero_noise
from fastpca._linalg import blocks, orthonormal
from fastpca._linalg.distances import Metric, distances
from fastpca._linalg.moments.native import Scaling
from fastpca._linalg.sparse.rows import SparseRows
from fastpca._solvers.counting import kept_count, most_components, reaching_share
from fastpca._solvers.krylov import forecast
from fastpca._solvers.krylov.lanczos import BLOCK_WIDTH, Lanczos, remove_span
from fastpca._solvers.native import Settings
from fastpca._solvers.problem import Solution
from fastpca._sources import Source

_MOST_PASSES = 20_000
_FIRST_CHECK = 3  # passes of a run before its Ritz values are looked at
# A block's width of variances may hide more if they span less than this share of themselves, or this many residuals.
_TIED, _TIED_RESIDUALS = 1e-6, 50
_SETTLED = 3  # one Ritz value in this many is near enough to its variance for a forecast
_CLUSTER = 1e-4  # a restart keeps the Ritz values this close to a wanted one, or they would have to be found again
_SHORT_COLUMN = 1000  # entries; if columns hold fewer, a basis as long as the rows costs as much as the passes
_LARGEST_MEAN = 100  # its square, as a multiple of the total variance, for products that centre afterwards


class Budget(NamedTuple):
    """Where an exact route becomes the quicker one."""

    passes: float
    components: int


class _HandOverError(Exception):
    """An exact route would finish sooner, or is needed to keep the columns apart."""


class _Found(NamedTuple):
    values: np.ndarray
    vectors: np.ndarray
    ceiling: float  # no variance above this is still unknown


def works_on_rows(source: Source) -> bool:
    """Whether to iterate on the Gram matrix, whose vectors are shorter. That takes a transposed copy of the entries."""
    n, d = source.shape
    in_memory = not (source.copies or source.remote)
    return in_memory and source.fill < 1 and 2 * n < d and n * source.fill < _SHORT_COLUMN


class _Search:
    """Variances are shares of the total here, which keeps the squares of residuals in range."""

    def __init__(self, source: Source, settings: Settings, scaling: Scaling, budget: Budget) -> None:
        self.source, self.scaling, self.budget = source, scaling, budget
        d = source.shape[1]
        self.most = most_components(settings, source.counted_rows(), d, scaling.accumulator.weight)
        self.share = settings.n_components if type(settings.n_components) is float else None
        self.passes, self.centering = 0.0, scaling.centering
        self.verdicts = RowSums(scaling, max(source.shape))
        self.tolerance = 0.5 * tolerance(scaling.eps)
        self.unit = max(scaling.total, 1e-300)
        self.values, self.axes = np.zeros(0), np.zeros((0, d))  # the locked pairs

    def _multiply(self, vectors: np.ndarray) -> np.ndarray:
        task = partial(_scatter_times, centering=self.centering, vectors=vectors)
        image = self.source.reduce(task, operator.iadd, 2 * len(vectors), drop_unweighted=True)
        image /= self.scaling.divisor * self.unit
        return image

    def _needed(self, values: np.ndarray) -> int | None:
        """How many of these descending variances to keep; None if they are too few."""
        reached = self.share and reaching_share(self.share, values[: self.most] * self.unit, self.scaling)
        return reached or (self.most if len(values) >= self.most else None)

    def _wanted(self, ritz: np.ndarray) -> tuple[int, float]:
        """How many Ritz pairs must converge, and the least variance kept. Ritz values only rise, so that is enough."""
        merged = np.sort(np.concatenate([self.values, ritz]))[::-1]
        count = self._needed(merged)
        if count is not None:
            return max(count - int(np.count_nonzero(self.values >= merged[count - 1])), 1), merged[count - 1]
        if self.share is None:
            return self.most - len(self.values), 0
        if self.budget.components < self.most:
            settled = merged[: len(self.values) + len(ritz) // _SETTLED + 1]
            if forecast.share_of(self.budget.components, settled, self.most) < self.share:
                raise _HandOverError
        return min(len(ritz) + 4 * BLOCK_WIDTH, self.most - len(self.values)), 0

    def _run(self, space: Lanczos, squared_mean: float = 0) -> _Found | None:
        """Some of the largest eigenpairs that are not locked; None if only noise is left."""
        kept = self.most - len(self.values) if self.share is None else 1  # Ritz vectors that outlast a restart
        unchecked, start = _FIRST_CHECK, self.passes
        while True:
            space.extend(kept)
            self.passes, unchecked = self.passes + 1, unchecked - 1
            if self.passes > _MOST_PASSES:
                raise np.linalg.LinAlgError(f"the Krylov solver did not converge in {_MOST_PASSES} passes over X")
            if unchecked > 0 and space.size < space.room:
                continue
            values, combinations, residuals = space.ritz(max(kept, 2 * BLOCK_WIDTH) + BLOCK_WIDTH)
            if self._only_noise_is_left(space, values[0], combinations[:1]):
                return None
            wanted, least = self._wanted(values)
            resolved = values[:wanted] >= self.verdicts.least_resolved(values[0], squared_mean)
            count = max(int(np.count_nonzero(resolved)), 1)
            shortfalls = residuals[:count] / (self.tolerance * values[:count])
            converged = int(np.argmax(np.append(shortfalls, inf) > 1))
            tie = _first_tie(values[:converged], residuals[:converged]) if space.size < space.room else 0
            if tie * (1 - self.tolerance) > max(least, 0) or converged == count:
                vectors = space.vectors(combinations[:converged])
                return _Found(values[:converged], vectors, max(tie, values[converged - 1]))
            kept = max(wanted, int(np.count_nonzero(values >= values[count - 1] * (1 - _CLUSTER))))
            if len(values) < count + BLOCK_WIDTH:
                unchecked = min((count + BLOCK_WIDTH - space.size) // BLOCK_WIDTH, 4)
                continue
            shortfall = float(shortfalls.max())
            leading, beyond = np.concatenate([self.values, values[:count]]), values[count - 1 + BLOCK_WIDTH]
            settled, done = leading[: len(self.values) + space.size // _SETTLED], self.passes - start
            remaining = forecast.passes_left(leading, settled, beyond, min(self.source.shape), shortfall, done)
            if remaining > self.budget.passes or self.passes > 2 * self.budget.passes:
                raise _HandOverError
            unchecked = int(min(remaining / 4, 4, log(shortfall) / 4))

    def _first_run(self) -> _Found | None:
        """On the Gram matrix where that is quicker. Its eigenvectors u give axes u @ C, with no larger residuals."""
        source, scaling, (n, d) = self.source, self.scaling, self.source.shape
        mean, _, scale = self.centering
        scale = np.ones(d) if scale is None else scale
        # The first variance is at least the total over n, so it is then known to be no noise.
        if works_on_rows(source) and source.counted_rows() == n and scaling.total > n * self.verdicts.surely_real:
            rows = source.read(slice(0, n), slice(None))
            squared_mean = 0 if mean is None else np.square(mean * scale).sum() / self.unit
            is_moderate = squared_mean <= (_LARGEST_MEAN if scaling.center else 0) and 1e-100 < scale.max() < 1e100
            if isinstance(rows, SparseRows) and is_moderate:
                return self._run_on_gram(rows.transposed(), scale, squared_mean)
        return self._run(Lanczos(self._multiply, self.axes))

    def _run_on_gram(self, columns: SparseRows, scale: np.ndarray, squared_mean: float) -> _Found:
        weights = np.ones(columns.shape[1]) if self.source.weights is None else self.source.weights.astype(np.float64)
        roots = np.sqrt(weights / self.scaling.divisor / self.unit)
        # Centring the rows is the same as keeping the vectors orthogonal to the roots of the weights.
        locked = np.sqrt(weights / weights.sum())[None][: self.scaling.center]
        gram = partial(columns.project_and_combine, (None, None, roots), weights=np.square(scale))
        found = self._run(Lanczos(gram, locked), squared_mean)
        assert found is not None
        combinations = found.vectors * roots / np.sqrt(found.values)[:, None]
        axes = np.multiply(columns.times((None, None, None), combinations).T, scale, order="C")
        orthonormal.polish(axes)
        return found._replace(vectors=axes)

    def _only_noise_is_left(self, space: Lanczos, largest: float, combination: np.ndarray) -> bool:
        variance = largest * self.unit
        if self.verdicts.may_hide(variance):
            raise _HandOverError
        if variance > self.verdicts.surely_real:
            return False
        values = np.append(self.values * self.unit, variance)
        return self.verdicts.ends_in_noise(values, np.vstack([self.axes, space.vectors(combination)]))

    def _sharpened(self, found: _Found) -> _Found:
        """One more product, so that less of these axes leaks into the smaller variances after them.

        It also measures each variance along its own axis, free of the rounding that the rest of the basis met.
        """
        self.passes += len(found.values) / BLOCK_WIDTH
        axes = self._multiply(found.vectors)
        for _ in range(2):  # the first removal leaves the rounding of a part that may be far larger than the axes
            remove_span(axes, self.axes)
        values = np.einsum("ij,ij->i", axes, found.vectors) / np.einsum("ij,ij->i", found.vectors, found.vectors)
        axes /= found.values[:, None]
        orthonormal.polish(axes)
        return found._replace(values=values, vectors=axes)

    def _lock(self, found: _Found) -> None:
        values = np.concatenate([self.values, found.values])
        order = np.argsort(-values, kind="stable")
        self.values, self.axes = values[order], np.concatenate([self.axes, found.vectors])[order]

    def find(self) -> tuple[np.ndarray, np.ndarray]:
        """The variances to keep, in the scaling's units, and their axes."""
        found, d = self._first_run(), self.source.shape[1]
        while found is not None:
            values = np.sort(np.concatenate([self.values, found.values]))[::-1]
            certain = values >= found.ceiling * (1 - self.tolerance) if len(values) < d else values > 0
            count = self._needed(values[certain])
            kept = values[:count] * self.unit
            is_final = count is not None and self._rest_is_resolved(kept) and kept[-1] > self.verdicts.surely_real
            self._lock(found if is_final else self._sharpened(found))
            if count is not None:
                return self.values[:count] * self.unit, self.axes[:count]
            found = self._run(Lanczos(self._multiply, self.axes))
        rank = min(len(self.values), self.most)
        values = np.concatenate([self.values[:rank], np.zeros(self.most - rank)])
        axes = np.empty((self._needed(values) or self.most, d))
        axes[:rank] = self.axes[: min(rank, len(axes))]
        orthonormal.complete(axes, rank)
        return values[: len(axes)] * self.unit, axes

    def _rest_is_resolved(self, values: np.ndarray) -> bool:
        return rest_is_resolved(self.scaling, values, len(values), self.scaling.accumulator.product_error)

    def rest(self, values: np.ndarray, axes: np.ndarray) -> float:
        if self._rest_is_resolved(values):
            return self.scaling.total - values.sum()
        task = partial(_summed_residuals, centering=self.centering, axes=axes)
        rest = self.source.reduce(task, operator.add, 2 * len(axes), 2, drop_unweighted=True) / self.scaling.divisor
        if self.verdicts.may_hide(rest):
            raise _HandOverError
        return 0.0 if self.verdicts.rest_is_noise(rest, axes) else rest


def _scatter_times(
    block: blocks.Block, weights: np.ndarray | None, centering: blocks.Centering, vectors: np.ndarray
) -> np.ndarray:
    return blocks.scatter_times(block, centering, vectors, weights)


def _summed_residuals(
    block: blocks.Block, weights: np.ndarray | None, centering: blocks.Centering, axes: np.ndarray
) -> float:
    residuals = distances(block, Metric(centering, axes))
    return float(np.sum(residuals if weights is None else residuals * weights))


def _first_tie(values: np.ndarray, residuals: np.ndarray) -> float:
    """The top of the first cluster of converged values that fills a block, and so may have more members; or 0."""
    if len(values) < BLOCK_WIDTH:
        return 0
    tops, bottoms = values[: len(values) - BLOCK_WIDTH + 1], values[BLOCK_WIDTH - 1 :]
    worst = residuals[np.arange(len(tops))[:, None] + np.arange(BLOCK_WIDTH)].max(axis=1)
    return float(tops[tops - bottoms <= np.maximum(_TIED * tops, _TIED_RESIDUALS * worst)].max(initial=0))


def solve(source: Source, settings: Settings, scaling: Scaling, budget: Budget) -> Solution | None:
    """None if an exact route should take over."""
    d = source.shape[1]
    search = _Search(source, settings, scaling, budget)
    try:
        values, axes = search.find()
        possible = min(source.counted_rows() - scaling.center, d - scaling.constant_count)
        rank = zero_noise(scaling, values, axes, search.verdicts.own_noise, 0, 0, possible)
        count = kept_count(settings, values, scaling, len(values))
        rest = search.rest(values[:count], axes[:count]) if rank >= count < d else 0.0
    except _HandOverError:
        return None
    return Solution(scaling, values[:count], axes[:count], rest, "krylov")
