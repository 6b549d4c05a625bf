"""The Krylov route: a few leading components, from passes that each multiply the covariance by a block of vectors.

One run of Lanczos resolves variances down to a fixed fraction of its largest, and at most a block's width of tied
ones. Those are then locked, and the next run works on what is orthogonal to them, at its own scale.
"""

from __future__ import annotations

import operator
from functools import partial
from math import acosh, inf, log
from typing import NamedTuple

import numpy as np

from fastpca._accuracy.native import Widths, rest_is_resolved, tolerance, zero_noise
from fastpca._linalg import blocks, orthonormal
from fastpca._linalg.distances import Metric, distances
from fastpca._linalg.moments.native import Scaling
from fastpca._linalg.sparse.rows import SparseRows
from fastpca._solvers.counting import kept_count, most_components, reaching_share
from fastpca._solvers.lanczos import BLOCK_WIDTH, Lanczos, remove_span
from fastpca._solvers.native import Settings
from fastpca._solvers.problem import Solution, scores_noise
from fastpca._sources import Source

_MOST_PASSES = 20_000
_FIRST_CHECK = 3  # passes of a run before its Ritz values are looked at
_RESOLVED_RANGE = 1e-14  # a run's absolute error, as a share of its largest variance, with a margin
# A block's width of variances may hide more if they span less than this share of themselves, or this many residuals.
_TIED, _TIED_RESIDUALS = 1e-6, 50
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
        self.widths = Widths(scaling, scores_noise(d), scores_noise(max(source.shape)))
        self.tolerance = 0.5 * tolerance(scaling.eps)
        self.noise = scaling.floor + scores_noise(d) * scaling.variance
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
            settled = merged[: len(self.values) + len(ritz) // 3 + 1]
            if _extrapolated_share(settled, self.budget.components, self.most) < self.share:
                raise _HandOverError
        return min(len(ritz) + 4 * BLOCK_WIDTH, self.most - len(self.values)), 0

    def _run(self, space: Lanczos, offset: float = 0) -> _Found | None:
        """Some of the largest eigenpairs that are not locked; None if only noise is left.

        `offset` is the squared length of a mean that the operator subtracts only after its products.
        """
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
            if not offset and self._is_noise(values[0] * self.unit, space, combinations):
                return None
            wanted, least = self._wanted(values)
            error = _RESOLVED_RANGE * max(values[0], (values[0] * offset) ** 0.5)
            count = max(int(np.count_nonzero(values[:wanted] >= error / self.tolerance)), 1)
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
            remaining = _passes_left(values[count - 1], values[count - 1 + BLOCK_WIDTH], shortfall, self.passes - start)
            if remaining > self.budget.passes or self.passes > 2 * self.budget.passes:
                raise _HandOverError
            unchecked = int(min(remaining / 4, 4, log(shortfall) / 4))

    def _first_run(self) -> _Found | None:
        """On the Gram matrix where that is quicker. Its eigenvectors u give axes u @ C, with no larger residuals."""
        source, scaling, (n, d) = self.source, self.scaling, self.source.shape
        if works_on_rows(source) and source.counted_rows() == n and scaling.total > 0:
            rows, (mean, _, scale) = source.read(slice(0, n), slice(None)), self.centering
            scale = np.ones(d) if scale is None else scale
            weights = np.ones(n) if source.weights is None else source.weights.astype(np.float64)
            roots = np.sqrt(weights / scaling.divisor / self.unit)
            squared_mean = 0 if mean is None else np.square(mean * scale).sum() / self.unit
            if isinstance(rows, SparseRows) and squared_mean < _LARGEST_MEAN and 1e-100 < scale.max() < 1e100:
                # Centring the rows is the same as keeping the vectors orthogonal to the roots of the weights.
                locked = np.sqrt(weights / weights.sum())[None][: scaling.center]
                columns = rows.transposed()
                gram = partial(columns.project_and_combine, (None, None, roots), weights=np.square(scale))
                found = self._run(Lanczos(gram, locked), max(squared_mean, 1e-300))
                assert found is not None
                mix = found.vectors * roots / np.sqrt(found.values)[:, None]
                axes = np.multiply(columns.times((None, None, None), mix).T, scale, order="C")
                orthonormal.polish(axes)
                return found._replace(vectors=axes)
        return self._run(Lanczos(self._multiply, self.axes))

    def _is_noise(self, value: float, space: Lanczos, combinations: np.ndarray) -> bool:
        if self.widths.may_hide(value):
            raise _HandOverError
        if value <= self.widths.rounding:
            return True
        if value > self.widths.most_noise:
            return False
        if value > np.einsum("j,j", np.square(space.vectors(combinations[:1])[0]), self.noise):
            return False
        if value > 1e-6 * self.widths.least_variance:
            raise _HandOverError  # the rounding of wide columns hides the variances of narrow ones
        return True

    def _sharpened(self, found: _Found) -> np.ndarray:
        """One more product, so that less of these axes leaks into the smaller variances after them."""
        self.passes += len(found.values) / BLOCK_WIDTH
        axes = self._multiply(found.vectors) / found.values[:, None]
        for _ in range(2):  # the first removal leaves the rounding of a part that may be far larger than the axes
            remove_span(axes, self.axes)
        orthonormal.polish(axes)
        return axes

    def find(self) -> tuple[np.ndarray, np.ndarray]:
        """The variances to keep, in the scaling's units, and their axes."""
        found, d = self._first_run(), self.source.shape[1]
        while found is not None:
            values = np.concatenate([self.values, found.values])
            order = np.argsort(-values, kind="stable")
            certain = values >= found.ceiling * (1 - self.tolerance) if len(values) < d else values > 0
            count = self._needed(values[order][: np.count_nonzero(certain)])
            is_last = count is not None and self._rest_is_resolved(values[order[:count]] * self.unit)
            axes = found.vectors if is_last else self._sharpened(found)
            self.axes = np.concatenate([self.axes, axes])[order] if len(self.axes) else axes
            self.values = values[order]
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
        if self.widths.may_hide(rest):
            raise _HandOverError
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


def _first_tie(values: np.ndarray, residuals: np.ndarray) -> float:
    """The top of the first cluster of converged values that fills a block, and so may have more members; or 0."""
    if len(values) < BLOCK_WIDTH:
        return 0
    tops, bottoms = values[: len(values) - BLOCK_WIDTH + 1], values[BLOCK_WIDTH - 1 :]
    worst = residuals[np.arange(len(tops))[:, None] + np.arange(BLOCK_WIDTH)].max(axis=1)
    return float(tops[tops - bottoms <= np.maximum(_TIED * tops, _TIED_RESIDUALS * worst)].max(initial=0))


def _passes_left(last_wanted: float, beyond: float, shortfall: float, done: float) -> float:
    """By the Chebyshev bound on the gap between two Ritz values that are a block apart."""
    rate = acosh(max(2 * last_wanted / beyond - 1, 1)) if beyond > 0 else inf
    # In a smooth spectrum, rate * done is over 1. Ritz values that are much closer lie in an isolated cluster, which
    # converges as soon as all its members have appeared.
    return log(shortfall) / rate if rate * done > 0.5 else done


def _extrapolated_share(leading: np.ndarray, count: int, most: int) -> float:
    """That of `count` variances, if those after the `leading` shares follow a power law and sum to the rest."""
    known = len(leading)
    if count <= known:
        return float(leading[:count].sum())
    powers = np.arange(-0.99, 6, 0.05)  # minus one, so that each row below is the integral of a law
    tails = known * leading[-1] * (1 - (known / np.array([[count], [most]])) ** powers) / powers
    rest = 1 - leading.sum()
    best = np.abs(tails[1] - rest).argmin()
    return float(1 - rest + rest * tails[0, best] / tails[1, best]) if leading[-1] > 0 else 1.0


def solve(source: Source, settings: Settings, scaling: Scaling, budget: Budget) -> Solution | None:
    """None if an exact route should take over."""
    d = source.shape[1]
    search = _Search(source, settings, scaling, budget)
    try:
        values, axes = search.find()
        values[source.counted_rows() - scaling.center :] = 0
        rank = zero_noise(scaling, values, axes, scores_noise(d), 0)
        count = kept_count(settings, values, scaling, len(values))
        rest = search.rest(values[:count], axes[:count]) if rank >= count < d else 0.0
    except _HandOverError:
        return None
    return Solution(scaling, values[:count], axes[:count], rest, "krylov")
